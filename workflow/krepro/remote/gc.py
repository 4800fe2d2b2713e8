"""Plan what a remote can lose, and delete it.

A version goes only if no kept revision has it and its commit can make it again. A file goes only if
no listing that stays on the remote names it. So others' folders are safe, known to git or not.
"""

from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from krepro.common.cache import Cache
from krepro.common.digests import digest_of
from krepro.errors import FormatError, KreproError
from krepro.formats import pointer
from krepro.history.revisions import History
from krepro.model.progress import Progress, unwatched
from krepro.model.repairs import command
from krepro.model.workspace import Workspace
from krepro.remote import folder_versions, irreplaceable
from krepro.remote.irreplaceable import Judged
from krepro.remote.retention import Kept, Retention, kept_revisions
from krepro.storage import leases
from krepro.storage.dvc import blob_path, require_dvc
from krepro.storage.files import cache_folder
from krepro.storage.graph import Graph
from krepro.storage.remote import CONNECTIONS, Remote, open_remote
from krepro.workspace import default_remote
from krepro.workspace.stored_objects import dvc_of

_LISTING = ".dir"


@dataclass(frozen=True)
class RemotePlan:
    """What one remote holds, and what it can lose."""

    name: str
    sizes: dict[str, int]  # of all its blobs
    freed: list[Judged]
    spared: list[Judged]  # no kept revision has them, but they could not be made again
    unknown: int  # listings that no commit of this workspace names
    blobs: list[str]  # to delete


@dataclass
class Collected:
    """The plan, which has been carried out if that was asked for."""

    kept: Kept
    remotes: list[RemotePlan] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    needs_exclusive: bool = False  # to delete, as another project may use a remote


def collect(
    workspace: Workspace,
    retention: Retention,
    *,
    deletes: bool,
    is_exclusive: bool = False,
    asks_if_behind: bool = True,
    progress: Progress = unwatched,
) -> Collected:
    require_dvc()
    history = History(workspace)
    git = Graph(workspace.root)
    result = Collected(kept_revisions(git, retention))
    if asks_if_behind and (doubt := _why_it_may_be_behind(git)):
        if deletes:
            raise KreproError(f"nothing was deleted, as {doubt}")
        result.warnings.append(doubt)

    if doubt := _why_a_revision_is_not_whole(git, result.kept):
        raise KreproError(f"it is not known what may be freed, as {doubt}")

    needed = [
        *folder_versions.versions_here(history, git),
        *folder_versions.versions_at(history, result.kept.names),
    ]
    judged = irreplaceable.judge(
        history, git, [*needed, *folder_versions.versions_ever(history, git)]
    )
    needed_md5s = folder_versions.named_by_others(history, git).union(
        *(each.md5s for each in needed)
    )
    needed_md5s |= folder_versions.named_anywhere(git, result.kept.names)
    dvc = dvc_of(workspace)
    by_remote: dict[str, list[Judged]] = {}
    for each in judged:
        if tracked := each.version.pointer:
            by_remote.setdefault(dvc.remote_name(tracked), []).append(each)

    shared = [name for name in sorted(by_remote) if _may_be_shared(workspace, name)]
    result.needs_exclusive = bool(shared)
    if deletes and shared and not is_exclusive:
        raise KreproError(
            f"nothing was deleted, as another project may use the remote {shared[0]!r}, and a file of "
            "its own with the bytes of an old object would go too; if none does, add --exclusive"
        )
    for name, its_versions in sorted(by_remote.items()):
        if dvc.remote(name) is None:
            result.warnings.append(
                f"pointers name the remote {name!r}, which DVC does not have here"
            )
            continue
        collector = _Collector(history, git, name, open_remote(dvc, name), judged, needed_md5s)
        plan = collector.plan(its_versions, progress)
        result.remotes.append(collector.delete(plan) if deletes else plan)
    return result


def _may_be_shared(workspace: Workspace, name: str) -> bool:
    settings = dvc_of(workspace).remote(name)
    if settings is None or settings.folder is None:
        return settings is not None
    return settings.folder.resolve() != default_remote.folder_of(workspace.root)


def _why_a_revision_is_not_whole(git: Graph, kept: Kept) -> str | None:
    """A submodule may hold pointers, so gc has to read each one of every kept revision."""
    for commit, name in kept.names.items():
        for path in git.unreadable_submodules(commit):
            update = command("git", "submodule", "update", "--init", "--recursive")
            return (
                f"this clone lacks the submodule {path} as {name} has it; "
                f"check {name} out and run `{update}`, or do not keep that revision"
            )
    return None


def _why_it_may_be_behind(git: Graph) -> str | None:
    """A tag that this clone lacks may need a version that looks unused here."""
    for name in git.remotes():
        try:
            unfetched = git.unfetched(name)
        except KreproError as error:
            return (
                f"{name!r} cannot say whether this clone is behind: {error}\n"
                "Mend that, or add --as-fetched"
            )
        for tag in git.tags():
            if f"refs/tags/{tag}" in unfetched:
                fetch = command("git", "fetch", "--force", name, "tag", tag)
                return (
                    f"the tag {tag!r} is not the same here as in {name!r}; "
                    f"if this clone's is right, add --as-fetched, or else run `{fetch}`"
                )
        if unfetched:
            fetch = command("git", "fetch", "--tags", name, f"+refs/heads/*:refs/remotes/{name}/*")
            return f"this clone lacks {unfetched[0]} as {name!r} has it; run `{fetch}`"
    return None


class _Collector:
    def __init__(
        self,
        history: History,
        git: Graph,
        name: str,
        remote: Remote,
        judged: list[Judged],
        needed: set[str],
    ) -> None:
        """`judged` are the versions of every remote, since two names may stand for one store."""
        self._history = history
        self._git = git
        self._name = name
        self._remote = remote
        self._judged = judged
        self._needed = set(needed)
        self._listings: dict[str, dict[str, str]] = {}
        self._named: dict[str, set[str]] = {}  # by a listing, even one that krepro cannot read
        # A run that is cut short has deleted listings, and the next needs them to find their files.
        self._memory = Cache(cache_folder())

    def plan(self, its_versions: list[Judged], progress: Progress) -> RemotePlan:
        sizes = self._remote.sizes()
        self._read(md5 for md5 in sizes if md5.endswith(_LISTING))
        self._spare_publications()
        unneeded = [each for each in its_versions if self._needed.isdisjoint(each.version.md5s)]
        self._recall(_md5_of(each) for each in unneeded)
        loose = set(sizes).difference(*self._named.values())
        stored = [each for each in unneeded if self._is_stored(each, sizes, loose)]
        checked = irreplaceable.against_their_commits(
            self._history, [each for each in stored if not each.doubt], progress
        )
        freed: dict[str, Judged] = {}
        spared = {_md5_of(each): each for each in stored if each.doubt}
        for each in checked:
            (spared if each.doubt else freed).setdefault(_md5_of(each), each)
        for md5 in freed:  # one commit that can make it is enough
            spared.pop(md5, None)

        known = set().union(*(each.version.md5s for each in self._judged))
        unknown = [md5 for md5 in sizes if md5.endswith(_LISTING) and md5 not in known]
        staying = sizes.keys() - freed.keys()
        blobs = [
            *sorted(freed.keys() & sizes.keys()),
            *self._files_to_free(freed.values(), staying),
        ]
        return RemotePlan(
            self._name, sizes, list(freed.values()), list(spared.values()), len(unknown), blobs
        )

    def delete(self, plan: RemotePlan) -> RemotePlan:
        if not plan.blobs:
            return plan
        with leases.Lease(self._remote).held() as lease:
            # From here on a new `publish` waits, and every earlier one has left its note.
            self._spare_publications(drops_expired=True)
            freed = [each for each in plan.freed if _md5_of(each) not in self._needed]
            return self._delete(replace(plan, freed=freed), lease)

    def _spare_publications(self, *, drops_expired: bool = False) -> None:
        """Count what someone has published as needed, until its commit has reached this clone."""
        for name, publication in leases.publications(self._remote).items():
            if not leases.has_expired(publication):
                if not self._was_committed(publication):
                    for md5, files in publication.folders.items():
                        self._needed.update([md5, *files])
            elif drops_expired:
                self._remote.remove_note(name)

    def _was_committed(self, publication: leases.Publication) -> bool:
        """Return whether the commit that was checked out, or a later one, has all of its folders."""
        base, md5s = publication.base, publication.folders.keys()
        if base and self._git.commit_named(base) is None:
            return False
        versions = [each.version for each in self._judged if each.version.md5s & md5s]
        pointers = {each.folder.pointer for each in versions}

        def has_all(commit: str) -> bool:
            texts = b"".join(self._git.read(commit, path) or b"" for path in pointers)
            return all(md5.encode() in texts for md5 in md5s)

        if base and has_all(base):
            return True
        commits = {each.commit for each in versions if each.commit}
        return any(
            has_all(each) and (base is None or self._git.descends_from(each, base))
            for each in commits
        )

    def _delete(self, plan: RemotePlan, lease: leases.Lease) -> RemotePlan:
        """Listings go first, since DVC takes a listing as proof that its files are there."""
        listings = [md5 for md5 in plan.blobs if md5.endswith(_LISTING) and md5 not in self._needed]
        for md5 in listings:
            self._memory.put("listings", digest_of(md5), pointer.listing(self._listings[md5]))
        lease.remove(listings)
        now = self._remote.sizes()  # a plain `dvc push` leaves no note
        self._read(md5 for md5 in now if md5.endswith(_LISTING))
        files = sorted(set(plan.blobs).intersection(self._files_to_free(plan.freed, now)))
        lease.remove(files)
        if left := self._remote.sizes().keys() & {*listings, *files}:
            raise KreproError(
                f"the remote {self._name!r} still has {blob_path(min(left))}; "
                "check that these credentials may delete, and run it again"
            )
        return replace(plan, blobs=listings + files)

    def _files_to_free(self, freed: Collection[Judged], staying: Collection[str]) -> list[str]:
        """A listing may be lost, so the digests of what must stay protect its files too."""
        protected = set(self._needed)
        for md5 in staying:
            protected.update(self._named.get(md5, ()))
        going = set(map(_md5_of, freed))
        digests: set[str] = set()
        for each in self._judged:
            md5s = each.version.md5s
            is_in_doubt = each.doubt or any(md5 in staying for md5 in md5s)
            if not self._needed.isdisjoint(md5s) or (is_in_doubt and going.isdisjoint(md5s)):
                protected |= md5s
                digests.update(each.digests.values())
        files = set()
        for each in freed:
            for file, md5 in self._listings[_md5_of(each)].items():
                if md5 in staying and md5 not in protected and each.digests[file] not in digests:
                    files.add(md5)
        return sorted(files)

    def _is_stored(self, each: Judged, sizes: Collection[str], loose: set[str]) -> bool:
        """`loose` are the remote's files that none of its listings names."""
        md5 = _md5_of(each)
        if each.doubt:
            return md5 in sizes
        listing = self._listings[md5]
        is_sound = listing.keys() == each.digests.keys()
        return is_sound and (md5 in sizes or not loose.isdisjoint(listing.values()))

    def _recall(self, md5s: Iterable[str]) -> None:
        """The listings that the remote no longer has."""
        for md5 in set(md5s) - self._listings.keys():
            self._listings[md5] = _listing_in(self._memory.get("listings", digest_of(md5)), md5)

    def _read(self, md5s: Iterable[str]) -> None:
        new = [md5 for md5 in md5s if md5 not in self._named]
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            for md5, content in zip(new, pool.map(self._remote.get, new), strict=True):
                self._listings[md5] = _listing_in(content, md5)
                self._named[md5] = folder_versions.md5s_in(content or b"")


def _md5_of(each: Judged) -> str:
    tracked = each.version.pointer
    assert tracked is not None
    return tracked.contents.md5


def _listing_in(content: bytes | None, md5: str) -> dict[str, str]:
    """Empty if it is missing or corrupt."""
    if content is None or pointer.md5(content) + _LISTING != md5:
        return {}
    try:
        return pointer.read_listing(content)
    except FormatError:
        return {}
