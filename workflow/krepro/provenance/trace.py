"""Find out where recorded objects came from, for `krepro trace`."""

from collections.abc import Container
from dataclasses import dataclass, field

from krepro.errors import FormatError, KreproError
from krepro.formats import pointer
from krepro.model.filters import architectures
from krepro.model.folder import Folder
from krepro.model.left_out import LeftOut
from krepro.model.op import Op
from krepro.model.spelling import closest
from krepro.model.workspace import Workspace
from krepro.provenance.artifact import (
    AmbiguousError,
    Artifact,
    Query,
    explain_not_found,
    identify,
    require_no_container,
)
from krepro.provenance.members import Member
from krepro.provenance.op_history import OpHistory, op_history
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit, introducing_commits, naming_of
from krepro.provenance.timeline import TimelineEntry, timelines
from krepro.storage.git import Commit


@dataclass(frozen=True)
class Provenance:
    """A record of where one object came from, and where it ships.

    The lock of `hit` is the working tree's if that still records the object. Otherwise it is the
    lock of the commit that introduced the object.
    """

    hit: Hit
    introduced: Commit | None  # None until the object is committed
    remote: str | None  # the DVC remote that the folder's pointer names
    shards: list[str]
    toc_key: str  # the object's key in an archive
    descriptor_id: str | None

    @property
    def is_current(self) -> bool:
        """Return whether the object was found in the working tree."""
        return self.hit.commit is None


@dataclass(frozen=True)
class Trace:
    """The provenance of each object of an artifact."""

    kind: str
    objects: list[Provenance]
    is_known: bool  # every object of the artifact is recorded
    notes: list[str]
    timelines: list[list[TimelineEntry]]  # one for each object, with --history
    members: list[Member] = field(default_factory=list)  # of a container
    left_out: LeftOut = field(default_factory=LeftOut)


def trace(workspace: Workspace, query: Query, *, with_history: bool = False) -> Trace | OpHistory:
    """Return the provenance of the artifact that a query names.

    With `with_history`, a query that names no single object may name an op.
    """
    history = History(workspace)
    may_be_op = with_history and query.entry is None
    try:
        artifact = identify(history, query)
    except AmbiguousError:
        # An op's objects may have its name, once for each target.
        if may_be_op and (found := op_history(history, query)):
            return found
        raise
    if with_history:
        require_no_container(artifact, query.what, "--history")
    if artifact.members:
        return _trace_container(history, artifact, query)
    is_unmatched = not (artifact.hits or artifact.unknown)
    if may_be_op and is_unmatched and (found := op_history(history, query)):
        return found

    objects = provenance_of(history, artifact.hits)
    is_known = bool(objects) and not artifact.unknown
    notes = [*artifact.unknown, *artifact.notes]
    if not is_known:
        subject = "Unknown" if artifact.unknown else query.what
        notes.append(explain_not_found(history, query, subject))
    if may_be_op and is_unmatched:
        guess = closest(query.what, {folder.op_name for folder in history.folders(None)})
        hint = f"; did you mean {guess!r}?" if guess else "."
        notes.append(f"No op has had that name either{hint}")
    if objects and history.git.is_shallow:
        notes.append("This clone is shallow, so an older commit may have introduced it.")

    versions = []
    if with_history and objects:
        if artifact.kind != "object":
            raise KreproError(
                f"{query.what}: holds {len(objects)} objects, but --history needs a single object "
                f"or an op; name one, such as {objects[0].hit.label} or {objects[0].hit.folder.op_path}"
            )
        tip = history.git.resolve(query.revision) if query.revision else None
        versions = timelines(history, artifact.hits, tip)
    return Trace(artifact.kind, objects, is_known, notes, versions)


def _trace_container(history: History, artifact: Artifact, query: Query) -> Trace:
    notes = []
    has_unknown = any(member.status == "unknown" for member in artifact.members)
    if has_unknown and (history.git.is_shallow or query.filters.flags or query.revision):
        notes.append(explain_not_found(history, query, "Unknown"))
    is_known = all(member.hit for member in artifact.members)
    objects = provenance_of(history, artifact.hits)
    return Trace(artifact.kind, objects, is_known, notes, [], artifact.members, artifact.left_out)


def provenance_of(history: History, hits: list[Hit]) -> list[Provenance]:
    """Return the provenance of each object, with a single pass over git's history."""
    if not hits:
        return []
    first_commits = introducing_commits(history, {hit.built.sha256 for hit in hits})
    packed_arches = architectures(history.workspace.params.architectures)
    remotes: dict[tuple[str | None, Folder], str | None] = {}
    shipping = Shipping()
    provenances = []
    for hit in hits:
        if (hit.commit, hit.folder) not in remotes:
            remotes[hit.commit, hit.folder] = _remote_name(history, hit)
        first_commit = first_commits.get((hit.folder, hit.built.sha256))
        naming = naming_of(history, hit)
        op = history.op(hit.commit, hit.folder.op_path)
        shards = naming.shards(hit.built.file) if shipping.includes(op, hit) else []
        if packed_arches and hit.commit is None:
            shards = [arch for arch in shards if arch in packed_arches]
        provenance = Provenance(
            hit=hit,
            introduced=history.git.commit(first_commit) if first_commit else None,
            remote=remotes[hit.commit, hit.folder],
            shards=shards,
            toc_key=naming.key(hit.built.file),
            descriptor_id=next(iter(naming.kernel_ids(hit.built.file)), None),
        )
        provenances.append(provenance)
    return provenances


class Shipping:
    """Tells which objects ship, and works out the winners of each folder only once."""

    def __init__(self) -> None:
        self._shipped: dict[tuple[str | None, Folder], Container[str]] = {}

    def includes(self, op: Op | None, hit: Hit) -> bool:
        """Return whether an object ships. It does not if it lost in tuning and only winners ship."""
        if op is None or not op.ships_only_winners:
            return True
        if (hit.commit, hit.folder) not in self._shipped:
            self._shipped[hit.commit, hit.folder] = op.as_shipped(hit.folder.target, hit.lock)
        return hit.built.name in self._shipped[hit.commit, hit.folder]


def _remote_name(history: History, hit: Hit) -> str | None:
    """Return the remote that the folder's pointer names, or None if it names none or is malformed."""
    try:
        return pointer.read(history.read(hit.commit, hit.folder.pointer) or b"").remote
    except FormatError:
        return None
