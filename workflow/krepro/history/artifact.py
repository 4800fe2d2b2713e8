"""Work out what a user means by WHAT, and which recorded objects it is made of."""

import contextlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from krepro.common.digests import sha256
from krepro.errors import FormatError, KreproError
from krepro.formats import code_object, kpack
from krepro.history.revisions import History
from krepro.history.search import Hit, Search
from krepro.model.filters import Filters
from krepro.shards import receipts
from krepro.shards.unpack import NoSuchEntryError, open_archive, pick_entries

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ARCHIVE_AND_ENTRY = re.compile(r"(.+\.kpack)[:#](.+)")
_KEY = re.compile(r".+_[0-9a-f]{12}|.+\.(co|hsaco)", re.IGNORECASE)
_PREFIX = re.compile(r"[0-9a-f]{4,64}")


@dataclass(frozen=True)
class Query:
    """What a user has named, and where to look for it."""

    what: str
    entry: str | None = None  # of an archive
    revision: str | None = None
    filters: Filters = field(default_factory=Filters)


@dataclass
class Artifact:
    """The thing that a query names, and the recorded objects that it is made of."""

    kind: Literal["object", "folder", "shard"]
    hits: list[Hit]
    path: Path | None = None  # of a shard's archive or folder, or of a target's folder
    content: bytes | None = None  # of an object that was given as bytes
    unknown: list[str] = field(default_factory=list)  # what each unrecorded object says of itself
    expected_here: list[Hit] = field(default_factory=list)  # if it lies in a tracked folder
    imported: dict[str, bytes] = field(default_factory=dict)  # those of a shard, by SHA-256
    of_others: set[str] = field(default_factory=set)  # the files of a shard that are left out

    @property
    def notes(self) -> list[str]:
        if not self.of_others:
            return []
        return [f"{len(self.of_others)} files of other packers in that shard were left out."]


class AmbiguousError(KreproError):
    """A query fits several objects."""

    def __init__(self, what: str, hits: list[Hit]) -> None:
        candidates = [{"object": hit.label, "sha256": hit.built.sha256} for hit in hits]
        self.facts = {"candidates": candidates}
        listed = "".join(f"\n  {hit.built.sha256[:16]}  {hit.label}" for hit in hits)
        super().__init__(
            f"{what!r} fits {len(hits)} objects; give a digest or a path from these:{listed}"
        )


def identify(history: History, query: Query) -> Artifact:
    commit = history.git.resolve(query.revision) if query.revision else None
    search = Search(history, commit, query.filters.widened(history.folders(commit)))
    what = query.what
    entry = query.entry
    joined = _ARCHIVE_AND_ENTRY.fullmatch(what)
    if joined and entry is None and not _exists(Path(what)):
        what, entry = joined.groups()
    path = Path(what)
    if _exists(path / "kpack") and any(path.glob("kpack/*.kpack")):
        return _from_shard(search, entry, path)
    if _exists(path) and path.is_file():
        with path.open("rb") as file:
            is_archive = file.read(4) == kpack.MAGIC
        if is_archive or entry is not None:
            return _from_archive(search, path, entry, path)
        if path.stat().st_size > code_object.LARGEST_OBJECT:
            raise KreproError(f"{path}: is larger than any code object")
        return _from_file(search, path)
    if entry is not None:
        raise KreproError(f"{what}: does not exist; only an archive has entries")
    return _from_words(search, what)


def nothing_found(history: History, query: Query, what: str) -> str:
    """Why that may be. `what` is how to call the thing."""
    for folder in history.folders(None):
        if what in (folder.op_name, folder.op_path):
            return f"{what}: is an op; name one of its objects, or a folder such as {folder.path}"
    word = query.what.lower().removeprefix("sha256:")
    is_a_file = query.what != what or _exists(Path(what))
    if not (is_a_file or _PREFIX.fullmatch(word) or _UUID.fullmatch(word)):
        what += " is no file here. As an object's name"
    if history.git.prefix is None:
        return f"{what}: no lock records it, and there is no git history to search"
    message = f"{what}: no commit of this repository records it"
    if flags := [*query.filters.flags, *(["--rev", query.revision] if query.revision else [])]:
        message += f" within `{' '.join(flags)}`"
    if history.git.is_shallow:
        message += ". This clone is shallow, which may be the cause: run `git fetch --unshallow`"
    return message


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # too long for a file's name
        return False


def _from_words(search: Search, what: str) -> Artifact:
    root = search.history.workspace.root
    word = what.lower().removeprefix("sha256:")
    paths = {what.rstrip("/")}
    place = Path(what).resolve()
    if place.is_relative_to(root):
        paths.add(place.relative_to(root).as_posix())
    if hits := [hit for hit in search.present if paths & {hit.folder.path, hit.folder.pointer}]:
        return Artifact("folder", hits, root / hits[0].folder.path)
    if _UUID.fullmatch(word):
        hits = search.by_id(word)
        return Artifact("object" if len(hits) == 1 else "folder", hits)
    if _PREFIX.fullmatch(word):
        hits = search.by_digest(word) if len(word) == 64 else search.by_prefix(word)
        if len({hit.built.sha256 for hit in hits}) > 1:
            raise AmbiguousError(what, hits)
    if not hits:
        hits = search.by_name(what) or (search.by_key(what) if _KEY.fullmatch(what) else [])
        if len(hits) > 1:
            raise AmbiguousError(what, hits)
    return Artifact("object", hits)


def _from_file(search: Search, path: Path) -> Artifact:
    content = path.read_bytes()
    place = path.parent.resolve() / path.name
    artifact = Artifact("object", search.by_digest(sha256(content)), content=content)
    if not artifact.hits:
        root = search.history.workspace.root
        artifact.unknown = [_self_description(str(path), content)]
        artifact.expected_here = [hit for hit in search.present if root / hit.path == place]
    return artifact


def _from_shard(search: Search, entry: str | None, shard: Path) -> Artifact:
    """Where an install has left a receipt, only the workspace's own part counts."""
    ours = receipts.own_files(shard.resolve(), search.history.workspace.params.archive)
    archives = [file for path, file in sorted(ours.items()) if path.endswith(".kpack")]
    if entry:
        for file in archives:
            with contextlib.suppress(NoSuchEntryError):
                return _from_archive(search, file, entry, shard)
        raise NoSuchEntryError(shard, entry)
    artifact = Artifact("shard", [], shard)
    artifact.of_others = receipts.files_of(shard.resolve()).keys() - ours.keys()
    for file in archives:
        part = _from_archive(search, file, None, shard)
        artifact.hits += part.hits
        artifact.unknown += part.unknown
        artifact.imported |= part.imported
    return artifact


def _from_archive(search: Search, file: Path, entry: str | None, given: Path) -> Artifact:
    archive = open_archive(file)
    entries = pick_entries(archive, file, [entry] if entry else [])
    if entry and len(entries) > 1:
        raise KreproError(f"{file}: {entry!r} fits {len(entries)} entries; see `krepro kpack list`")
    digests = {}
    damaged = []
    for each in entries:
        try:
            digests[each] = sha256(archive.extract(each))
        except FormatError as error:
            damaged.append(f"{file} {error}")
    hits = search.by_entries([(digest, each.key) for each, digest in digests.items()])
    artifact = Artifact("object" if entry else "shard", [], given, unknown=damaged)
    for each, digest in digests.items():
        if hit := hits.get((digest, each.key)):
            artifact.hits.append(hit)
            if not hit.has_source:
                artifact.imported[digest] = archive.extract(each)
        else:
            artifact.unknown.append(_self_description(each.key, archive.extract(each)))
        if entry:
            artifact.content = archive.extract(each)
    return artifact


def _self_description(name: str, content: bytes) -> str:
    head = f"{name} has the SHA-256 {sha256(content)}"
    try:
        code = code_object.read(content)
    except FormatError as error:
        return f"{head}, and {error}"
    kernels = "; ".join(
        f"{kernel.symbol} ({len(kernel.arguments)} arguments, {kernel.vgprs} VGPRs, "
        f"{kernel.sgprs} SGPRs, {kernel.lds_bytes} bytes of LDS)"
        for kernel in code.kernels
    )
    return (
        f"{head}, and says it is a version {code.version} object for {code.target.name}: {kernels}"
    )
