"""Say where recorded objects came from."""

from dataclasses import dataclass

from krepro.errors import FormatError, KreproError
from krepro.formats import pointer
from krepro.history.artifact import Query, identify, nothing_found
from krepro.history.revisions import History
from krepro.history.search import Hit, introductions, naming_of
from krepro.history.timeline import ObjectVersion, timeline
from krepro.model.filters import architectures
from krepro.model.folder import Folder
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.storage.git import Commit


@dataclass(frozen=True)
class Provenance:
    """Where one object came from, and where it went.

    Its lock is the working tree's if that still has the object, and else the one that brought it.
    """

    hit: Hit
    introduced: Commit | None  # None until it is committed
    remote: str | None  # that its pointer names
    shards: list[str]
    toc_key: str
    descriptor_id: str | None

    @property
    def is_current(self) -> bool:
        return self.hit.commit is None


@dataclass(frozen=True)
class Trace:
    """The provenance of each object of an artifact."""

    kind: str
    objects: list[Provenance]
    is_known: bool  # all of it is recorded
    notes: list[str]
    timelines: list[list[ObjectVersion]]  # one for each object, if they were asked for


def trace(workspace: Workspace, query: Query, *, with_history: bool = False) -> Trace:
    history = History(workspace)
    artifact = identify(history, query)
    objects = provenance_of(history, artifact.hits)
    is_known = bool(objects) and not artifact.unknown
    notes = [*artifact.unknown, *artifact.notes]
    if not is_known:
        notes.append(nothing_found(history, query, "Unknown" if artifact.unknown else query.what))
    if objects and history.git.is_shallow:
        notes.append("This clone is shallow, so an older commit may have introduced it.")
    timelines = []
    if with_history and objects:
        if artifact.kind != "object":
            raise KreproError(
                f"{query.what}: holds {len(objects)} objects, and --history is of one; "
                f"name one, such as {objects[0].hit.label}"
            )
        tip = history.git.resolve(query.revision) if query.revision else None
        timelines = [timeline(history, each.hit, tip) for each in objects]
    return Trace(artifact.kind, objects, is_known, notes, timelines)


def provenance_of(history: History, hits: list[Hit]) -> list[Provenance]:
    if not hits:
        return []
    first_commits = introductions(history, {hit.built.sha256 for hit in hits})
    packed = architectures(history.workspace.params.architectures)
    remotes: dict[tuple[str | None, Folder], str | None] = {}
    found = []
    for hit in hits:
        if (hit.commit, hit.folder) not in remotes:
            remotes[hit.commit, hit.folder] = _remote(history, hit)
        first = first_commits.get((hit.folder, hit.built.sha256))
        naming = naming_of(history, hit)
        is_shipped = ships(history.op(hit.commit, hit.folder.op_path), hit)
        shards = naming.shards(hit.built.file) if is_shipped else []
        if packed and hit.commit is None:
            shards = [arch for arch in shards if arch in packed]
        provenance = Provenance(
            hit=hit,
            introduced=history.git.commit(first) if first else None,
            remote=remotes[hit.commit, hit.folder],
            shards=shards,
            toc_key=naming.key(hit.built.file),
            descriptor_id=next(iter(naming.kernel_ids(hit.built.file)), None),
        )
        found.append(provenance)
    return found


def ships(op: Op | None, hit: Hit) -> bool:
    """False for one that has lost in tuning, where only winners ship."""
    if op is None or not op.ships_only_winners:
        return True
    return hit.built.name in op.as_shipped(hit.folder.target, hit.lock)


def _remote(history: History, hit: Hit) -> str | None:
    try:
        return pointer.read(history.read(hit.commit, hit.folder.pointer) or b"").remote
    except FormatError:
        return None
