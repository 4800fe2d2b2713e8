"""Carry out a `gc` plan on its remote, while others may be publishing to that remote."""

from dataclasses import replace

from krepro.errors import KreproError
from krepro.remote.blob_usage import with_publications
from krepro.remote.gc_plan import RemotePlan, files_to_free
from krepro.remote.listings import cache_listings, is_listing, read_listings
from krepro.storage import leases
from krepro.storage.dvc.project import blob_path
from krepro.storage.graph import Graph
from krepro.storage.remote import Remote


def delete_planned(git: Graph, remote: Remote, plan: RemotePlan) -> RemotePlan:
    """Delete a plan's blobs, and return the plan reduced to what was deleted.

    A blob that someone has published since the plan was made is kept. Nothing outside the plan is
    ever deleted.
    """
    if not plan.blobs:
        return plan
    with leases.Lease(remote).held() as lease:
        # While the lease is held, a new `publish` waits, and every earlier one has left its note.
        publications = leases.publications(remote)
        usage = with_publications(plan.usage, git, publications.values())
        for note_name, publication in publications.items():
            if leases.has_expired(publication):
                remote.remove_note(note_name)
        freed = {
            md5: version for md5, version in plan.freed.items() if md5 not in usage.needed_md5s
        }

        # The listings go first, since DVC takes a listing as proof that its files are there.
        listing_md5s = [
            md5 for md5 in plan.blobs if is_listing(md5) and md5 not in usage.needed_md5s
        ]
        cache_listings({md5: plan.listings[md5] for md5 in listing_md5s})
        lease.remove(listing_md5s)

        # A plain `dvc push` leaves no note, so the remote is searched for new listings.
        remaining_blobs = remote.sizes()
        listings = plan.listings | read_listings(remote, remaining_blobs.keys() - plan.sizes.keys())
        still_unused = files_to_free(freed, remaining_blobs, listings, usage)
        file_md5s = sorted(set(plan.blobs).intersection(still_unused))
        lease.remove(file_md5s)

        deleted = listing_md5s + file_md5s
        if survivors := remote.sizes().keys() & deleted:
            raise KreproError(
                f"the remote {plan.name!r} still has {blob_path(min(survivors))}; "
                "check that these credentials may delete, and run `krepro gc` again"
            )
    return replace(plan, freed=freed, blobs=deleted)
