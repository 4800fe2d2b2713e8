"""Work out which blobs are still needed, from git and from the notes that `publish` leaves."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from krepro.provenance.revisions import History
from krepro.remote import folder_versions
from krepro.remote.irreplaceable import AssessedVersion, assess_by_locks
from krepro.remote.retention import KeptRevisions
from krepro.storage import leases
from krepro.storage.graph import Graph


@dataclass(frozen=True)
class BlobUsage:
    """Every version that the workspace's folders have had, and the blobs that must stay.

    It covers all remotes together, since two remote names may stand for one store.
    """

    versions: list[AssessedVersion]
    needed_md5s: frozenset[str]

    def needs(self, assessment: AssessedVersion) -> bool:
        """Return whether a version's pointer names a blob that must stay."""
        return not self.needed_md5s.isdisjoint(assessment.version.md5s)


def find_blob_usage(history: History, git: Graph, kept: KeptRevisions) -> BlobUsage:
    """Return the usage by the kept revisions, the working trees, and all other DVC data in git."""
    kept_versions = folder_versions.working_tree_versions(history, git)
    kept_versions += folder_versions.versions_at(history, kept.names)
    all_versions = [*kept_versions, *folder_versions.committed_versions(history, git)]

    needed = folder_versions.md5s_of_other_data(history, git)
    needed |= folder_versions.md5s_in_repository(git, kept.names)
    for version in kept_versions:
        needed |= version.md5s
    return BlobUsage(assess_by_locks(history, git, all_versions), frozenset(needed))


def with_publications(
    usage: BlobUsage, git: Graph, publications: Iterable[leases.Publication]
) -> BlobUsage:
    """Return the usage with the blobs added that someone has published but not yet shared in git.

    A publication counts as needed until it expires, or until its commit has reached this clone.
    """
    needed = set(usage.needed_md5s)
    for publication in publications:
        if leases.has_expired(publication) or _is_committed(publication, usage, git):
            continue
        for listing_md5, file_md5s in publication.folders.items():
            needed.update([listing_md5, *file_md5s])
    return replace(usage, needed_md5s=frozenset(needed))


def _is_committed(publication: leases.Publication, usage: BlobUsage, git: Graph) -> bool:
    """Return whether the publisher's HEAD, or a descendant of it, has all the published folders."""
    base = publication.base
    if base and git.commit_named(base) is None:
        return False
    md5s = publication.folders.keys()
    versions = [assessed.version for assessed in usage.versions if assessed.version.md5s & md5s]
    pointer_paths = {version.folder.pointer for version in versions}

    def has_all_folders(commit: str) -> bool:
        pointer_texts = b"".join(git.read(commit, path) or b"" for path in pointer_paths)
        return all(md5.encode() in pointer_texts for md5 in md5s)

    if base and has_all_folders(base):
        return True
    for commit in {version.commit for version in versions if version.commit}:
        if has_all_folders(commit) and (base is None or git.descends_from(commit, base)):
            return True
    return False
