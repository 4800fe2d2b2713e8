"""Work out what a user means by WHAT, and which recorded objects it is made of."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from krepro.common.digests import sha256
from krepro.errors import CheckFailedError, FormatError, KreproError
from krepro.formats import code_object, kpack
from krepro.model.folder import Folder
from krepro.operations.history.revisions import History
from krepro.operations.history.search import Hit, Search
from krepro.operations.shards.layout import archive_path
from krepro.operations.unpack import open_archive, pick_entries

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PREFIX = re.compile(r"[0-9a-f]{4,64}")


@dataclass
class Artifact:
    kind: Literal["object", "folder", "shard"]
    hits: list[Hit]
    path: Path | None = None  # of a shard's archive or folder, or of a target's folder
    content: bytes | None = None  # of an object that was given as bytes
    unknown: list[str] = field(default_factory=list)  # what each unrecorded object says of itself
    expected_here: list[Hit] = field(default_factory=list)  # if it lies in a tracked folder
    prebuilt: dict[str, bytes] = field(
        default_factory=dict
    )  # a shard's imported objects, by SHA-256


class AmbiguousError(KreproError):
    def __init__(self, what: str, hits: list[Hit]) -> None:
        self.facts = {
            "candidates": [{"object": hit.label, "sha256": hit.built.sha256} for hit in hits]
        }
        listed = "".join(f"\n  {hit.built.sha256[:16]}  {hit.label}" for hit in hits)
        super().__init__(
            f"{what!r} fits {len(hits)} objects; give a digest or a path from these:{listed}"
        )


def identify(
    history: History,
    what: str,
    entry: str | None = None,
    revision: str | None = None,
    ops: Iterable[str] = (),
    targets: Iterable[str] = (),
) -> Artifact:
    op_names, target_names = set(ops), {target.lower() for target in targets}

    def is_wanted(folder: Folder) -> bool:
        is_of_op = not op_names or bool(op_names & {folder.op_name, folder.op_path})
        return is_of_op and (not target_names or folder.target in target_names)

    search = Search(history, revision and history.git.resolve(revision), is_wanted)
    if (
        entry is None
        and not _exists(Path(what))
        and (joined := re.fullmatch(r"(.+\.kpack)[:#](.+)", what))
    ):
        what, entry = joined.groups()
    path = Path(what)
    if _exists(path / archive_path(path.resolve().name)):
        return _from_archive(search, path / archive_path(path.resolve().name), entry, path)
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


def nothing_found(history: History, what: str) -> CheckFailedError:
    if history.git.prefix is None:
        return CheckFailedError(
            f"{what}: no lock records it, and there is no git history to search"
        )
    message = f"{what}: no commit of this repository records it"
    if history.git.is_shallow:
        message += ". This clone is shallow, which may be the cause: run `git fetch --unshallow`"
    return CheckFailedError(message)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # too long for a file's name
        return False


def _from_words(search: Search, what: str) -> Artifact:
    root, word = search.history.workspace.root, what.lower().removeprefix("sha256:")
    place = Path(what).resolve()
    paths = {
        what.rstrip("/"),
        place.relative_to(root).as_posix() if place.is_relative_to(root) else "",
    }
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
        hits = search.by_name(what)
        if len(hits) > 1:
            raise AmbiguousError(what, hits)
    return Artifact("object", hits)


def _from_file(search: Search, path: Path) -> Artifact:
    content, place = path.read_bytes(), path.parent.resolve() / path.name
    artifact = Artifact("object", search.by_digest(sha256(content)), content=content)
    if not artifact.hits:
        root = search.history.workspace.root
        artifact.unknown = [_self_description(str(path), content)]
        artifact.expected_here = [
            h for h in search.present if root / h.folder.path / h.built.file == place
        ]
    return artifact


def _from_archive(search: Search, file: Path, entry: str | None, given: Path) -> Artifact:
    archive = open_archive(file)
    entries = pick_entries(archive, file, [entry] if entry else [])
    if entry and len(entries) > 1:
        raise KreproError(f"{file}: {entry!r} fits {len(entries)} entries; see `krepro kpack list`")
    digests, damaged = {}, []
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
                artifact.prebuilt[digest] = archive.extract(each)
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
        f"{k.symbol} ({len(k.arguments)} arguments, {k.vgprs} VGPRs, "
        f"{k.sgprs} SGPRs, {k.lds_bytes} bytes of LDS)"
        for k in code.kernels
    )
    return (
        f"{head}, and says it is a version {code.version} object for {code.target.name}: {kernels}"
    )
