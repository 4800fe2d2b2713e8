"""Plan which blobs to delete from one remote. Planning only reads from the remote."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from krepro.model.progress import Progress
from krepro.provenance.revisions import History
from krepro.remote.blob_usage import BlobUsage, with_publications
from krepro.remote.irreplaceable import AssessedVersion, assess_by_commits
from krepro.remote.listings import Listing, is_listing, read_cached_listings, read_listings
from krepro.storage import leases
from krepro.storage.graph import Graph
from krepro.storage.remote import Remote

# Versions, by the MD5 of their listing. Several commits can share a listing, and one stands for all.
VersionsByListing = dict[str, AssessedVersion]


@dataclass(frozen=True)
class RemotePlan:
    """What one remote holds, and which of its blobs to delete."""

    name: str
    sizes: dict[str, int]  # the size of every blob on the remote, by MD5
    freed: VersionsByListing  # no kept revision has them, and their commits can rebuild them
    spared: VersionsByListing  # no kept revision has them, but a rebuild might not reproduce them
    unknown_listings: int  # the number of listings that no commit of this workspace names
    blobs: list[str]  # the MD5s to delete: first the listings, then the files
    # The facts that the plan rests on. The deletion checks them again for concurrent changes.
    usage: BlobUsage
    listings: dict[str, Listing]


def plan_remote(
    history: History,
    git: Graph,
    name: str,
    remote: Remote,
    versions: list[AssessedVersion],
    usage: BlobUsage,
    progress: Progress,
) -> RemotePlan:
    """Return the plan for one remote. `versions` are the ones whose pointers name that remote."""
    sizes = remote.sizes()
    listings = read_listings(remote, sizes)
    unlisted_files = set(sizes).difference(
        *(listing.mentioned_md5s for listing in listings.values())
    )
    usage = with_publications(usage, git, leases.publications(remote).values())

    unneeded = [assessment for assessment in versions if not usage.needs(assessment)]
    listings |= read_cached_listings(set(map(_listing_md5, unneeded)) - listings.keys())
    candidates = []
    for assessment in unneeded:
        if _is_stored(assessment, listings, sizes, unlisted_files):
            candidates.append(assessment)
    freed, spared = _split_by_rebuildability(history, candidates, progress)

    remaining_blobs = sizes.keys() - freed.keys()
    blobs = sorted(freed.keys() & sizes.keys())
    blobs += files_to_free(freed, remaining_blobs, listings, usage)

    known_md5s = set().union(*(assessment.version.md5s for assessment in usage.versions))
    unknown = [md5 for md5 in sizes if is_listing(md5) and md5 not in known_md5s]
    return RemotePlan(name, sizes, freed, spared, len(unknown), blobs, usage, listings)


def files_to_free(
    freed: VersionsByListing,
    remaining_blobs: Collection[str],
    listings: Mapping[str, Listing],
    usage: BlobUsage,
) -> list[str]:
    """Return the MD5s of the freed versions' files that nothing else uses.

    `remaining_blobs` is what the remote holds once the freed listings are gone. A version that
    stays may have lost its listing, so the SHA-256 digests in its lock protect its files too.
    """
    protected_md5s = set(usage.needed_md5s)
    for md5 in filter(is_listing, remaining_blobs):
        protected_md5s |= listings[md5].mentioned_md5s

    protected_digests: set[str] = set()
    for assessment in usage.versions:
        md5s = assessment.version.md5s
        is_freed = any(md5 in freed for md5 in md5s)
        has_listing = any(md5 in remaining_blobs for md5 in md5s)
        is_spared = not is_freed and (has_listing or assessment.doubt)
        if usage.needs(assessment) or is_spared:
            protected_md5s |= md5s
            protected_digests.update(assessment.digests.values())

    files = set()
    for listing_md5, assessment in freed.items():
        for file, md5 in listings[listing_md5].files.items():
            if md5 not in remaining_blobs or md5 in protected_md5s:
                continue
            if assessment.digests[file] not in protected_digests:
                files.add(md5)
    return sorted(files)


def _is_stored(
    assessment: AssessedVersion,
    listings: Mapping[str, Listing],
    blobs: Collection[str],
    unlisted_files: set[str],
) -> bool:
    """Return whether the remote has something of a version that `gc` could free or spare.

    `unlisted_files` are the remote's files that none of its listings names. An interrupted `gc`
    leaves such files behind. A version whose listing does not match its lock is never freed.
    """
    md5 = _listing_md5(assessment)
    if assessment.doubt:
        return md5 in blobs
    files = listings[md5].files
    if files.keys() != assessment.digests.keys():
        return False
    return md5 in blobs or not unlisted_files.isdisjoint(files.values())


def _split_by_rebuildability(
    history: History, candidates: list[AssessedVersion], progress: Progress
) -> tuple[VersionsByListing, VersionsByListing]:
    """Return the versions that their commits can rebuild, and the versions that are in doubt."""
    freed: VersionsByListing = {}
    spared = {_listing_md5(assessment): assessment for assessment in candidates if assessment.doubt}
    without_doubt = [assessment for assessment in candidates if not assessment.doubt]
    for assessment in assess_by_commits(history, without_doubt, progress):
        if assessment.doubt:
            spared.setdefault(_listing_md5(assessment), assessment)
        else:
            freed.setdefault(_listing_md5(assessment), assessment)
    # If several commits have the same version, one that can rebuild it is enough.
    for md5 in freed:
        spared.pop(md5, None)
    return freed, spared


def _listing_md5(assessment: AssessedVersion) -> str:
    tracked = assessment.version.pointer
    assert tracked is not None
    return tracked.contents.md5
