"""Resolve the WHAT argument of `krepro trace` and `krepro rebuild` to recorded objects."""

import contextlib
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from krepro.common.digests import sha256
from krepro.errors import FormatError, KreproError
from krepro.formats import code_object
from krepro.formats.file_kinds import HEAD_BYTES, FileKind, kind_of
from krepro.model.filters import Filters
from krepro.model.left_out import LeftOut
from krepro.provenance.members import Member, find_members, pick_member
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit, Search
from krepro.shards import receipts
from krepro.shards.unpack import NoSuchEntryError, open_archive, pick_entries

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ARCHIVE_AND_ENTRY = re.compile(r"(.+\.kpack)[:#](.+)")
_ARCHIVE_KEY = re.compile(r".+_[0-9a-f]{12}|.+\.(co|hsaco)", re.IGNORECASE)
_MOST_KERNELS = 10  # in the description of an unknown object
_DIGEST_PREFIX = re.compile(r"[0-9a-f]{4,64}")


@dataclass(frozen=True)
class Query:
    """What the user asked for, and where to look for it."""

    what: str  # a path, a name, a digest, a descriptor id or an archive key
    entry: str | None = None  # one object of the archive, shard or library that `what` names
    revision: str | None = None
    filters: Filters = field(default_factory=Filters)


@dataclass
class Artifact:
    """The object, folder or shard that a query names, with the recorded objects in it."""

    kind: Literal["object", "folder", "shard", "container"]
    hits: list[Hit]
    path: Path | None = None  # the archive, shard folder or target folder that the query named
    content: bytes | None = None  # the object's bytes, if it was given as a file or an entry
    unknown: list[str] = field(default_factory=list)  # a description of each unrecorded object
    # For an unrecorded file in a target's folder: the object that the lock records at that path.
    expected_here: list[Hit] = field(default_factory=list)
    # The bytes of the archived objects that have no source, by SHA-256.
    imported: dict[str, bytes] = field(default_factory=dict)
    # The files that other packers installed into the same shard. They are not examined.
    other_packers_files: set[str] = field(default_factory=set)
    # For a container, such as a library or a wheel: all that it holds, and what needs no tracing.
    members: list[Member] = field(default_factory=list)
    left_out: LeftOut = field(default_factory=LeftOut)

    @property
    def notes(self) -> list[str]:
        """Return the lines that tell the user which parts of the artifact were ignored."""
        if not self.other_packers_files:
            return []
        count = len(self.other_packers_files)
        return [f"{count} files of other packers in that shard were left out."]


class AmbiguousError(KreproError):
    """The error for a query that matches several objects. It lists the candidates."""

    def __init__(self, what: str, hits: list[Hit]) -> None:
        candidates = [{"object": hit.label, "sha256": hit.built.sha256} for hit in hits]
        self.facts = {"candidates": candidates}
        listed = "".join(f"\n  {hit.built.sha256[:16]}  {hit.label}" for hit in hits)
        super().__init__(
            f"{what!r} matches {len(hits)} objects; give one of these digests or paths:{listed}"
        )


def identify(history: History, query: Query) -> Artifact:
    """Return the artifact that a query names. It has no hits if no lock records it."""
    commit = history.git.resolve(query.revision) if query.revision else None
    search = Search(history, commit, query.filters.with_serving_targets(history.folders(commit)))
    what = query.what
    entry = query.entry
    archive_and_entry = _ARCHIVE_AND_ENTRY.fullmatch(what)
    if archive_and_entry and entry is None and not _exists(Path(what)):
        what, entry = archive_and_entry.groups()

    path = Path(what)
    if _is_shard(path):
        return _identify_shard(search, path, entry)
    if _exists(path) and path.is_file():
        return _identify_any_file(search, path, entry, query.filters)
    if entry is not None:
        raise KreproError(f"{what}: does not exist; only an archive has entries")
    return _identify_text(search, what)


def explain_not_found(history: History, query: Query, subject: str) -> str:
    """Return a message that says why a query found nothing. It starts with `subject`."""
    for folder in history.folders(None):
        if subject in (folder.op_name, folder.op_path):
            return (
                f"{subject}: is an op; name one of its objects, or a folder such as {folder.path}"
            )

    path = Path(subject)
    if subject == query.what and _exists(path) and path.is_dir() and not _is_shard(path):
        return (
            f"{subject}: is neither a shard nor a recorded folder of a target, so its files "
            "were not read; name one of them"
        )

    identifier = query.what.lower().removeprefix("sha256:")
    is_a_file = query.what != subject or _exists(Path(subject))
    if not (is_a_file or _DIGEST_PREFIX.fullmatch(identifier) or _UUID.fullmatch(identifier)):
        subject += " is no file here. As an object's name"
    if history.git.prefix is None:
        return f"{subject}: no lock records it, and there is no git history to search"

    message = f"{subject}: no commit of this repository records it"
    flags = list(query.filters.flags)
    if query.revision:
        flags += ["--rev", query.revision]
    if flags:
        message += f" within `{' '.join(flags)}`"
    if history.git.is_shallow:
        message += ". This clone is shallow, which may be the cause: run `git fetch --unshallow`"
    return message


def _is_shard(path: Path) -> bool:
    return _exists(path / "kpack") and any(path.glob("kpack/*.kpack"))


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # The text is too long to be a file name.
        return False


def _identify_text(search: Search, what: str) -> Artifact:
    """Look text up as a folder, a descriptor id, a digest, a name and an archive key, in order."""
    root = search.history.workspace.root
    paths = {what.rstrip("/")}
    absolute_path = Path(what).resolve()
    if absolute_path.is_relative_to(root):
        paths.add(absolute_path.relative_to(root).as_posix())
    hits = [hit for hit in search.present if paths & {hit.folder.path, hit.folder.pointer}]
    if hits:
        return Artifact("folder", hits, root / hits[0].folder.path)

    identifier = what.lower().removeprefix("sha256:")
    if _UUID.fullmatch(identifier):
        hits = search.by_id(identifier)
        return Artifact("object" if len(hits) == 1 else "folder", hits)
    if _DIGEST_PREFIX.fullmatch(identifier):
        is_full_digest = len(identifier) == 64
        hits = search.by_digest(identifier) if is_full_digest else search.by_prefix(identifier)
        if len({hit.built.sha256 for hit in hits}) > 1:
            raise AmbiguousError(what, hits)
        if hits:
            return Artifact("object", hits)

    hits = search.by_name(what)
    if not hits and _ARCHIVE_KEY.fullmatch(what):
        hits = search.by_key(what)
    if len(hits) > 1:
        raise AmbiguousError(what, hits)
    return Artifact("object", hits)


def _identify_any_file(search: Search, path: Path, entry: str | None, filters: Filters) -> Artifact:
    """Look up a file as one object, or else look up what it holds."""
    with path.open("rb") as file:
        kind = kind_of(file.read(HEAD_BYTES))
    is_single = kind in (FileKind.CODE_OBJECT, FileKind.OTHER)
    if kind is FileKind.KPACK or (is_single and entry is not None):
        return _identify_archive(search, path, entry, given_path=path)
    is_too_large = path.stat().st_size > code_object.MAX_OBJECT_BYTES
    if is_single:
        if is_too_large:
            raise KreproError(f"{path}: is larger than any code object")
        return _identify_file(search, path)
    if entry is not None:
        return _identify_member(search, path, entry, filters)
    if kind is FileKind.BUNDLE and not is_too_large:
        whole = _identify_file(search, path)
        if whole.hits or whole.expected_here:
            return whole
    return _identify_container(search, path, filters)


def _identify_container(search: Search, path: Path, filters: Filters) -> Artifact:
    artifact = Artifact("container", [], path)
    artifact.members = find_members(search, path, filters.wanted_arches, artifact.left_out)
    hits = (member.hit for member in artifact.members if member.hit)
    artifact.hits = list({(hit.path, hit.built.sha256): hit for hit in hits}.values())
    if not artifact.members:
        selection = f" within `{' '.join(filters.flags)}`" if filters.wanted_arches else ""
        artifact.unknown = [f"{path} holds no code object with a kernel{selection}"]
    return artifact


def _identify_member(search: Search, path: Path, entry: str, filters: Filters) -> Artifact:
    member, content = pick_member(search, path, entry, filters.wanted_arches)
    if member.hit:
        return Artifact("object", [member.hit], path, content)
    return Artifact("object", [], path, content, [_describe_unknown_object(member.name, content)])


def require_no_container(artifact: Artifact, what: str, needer: str) -> None:
    """Raise if a query names a whole container, although `needer` takes only one of its objects."""
    if artifact.members:
        example = max(artifact.members, key=lambda member: member.hit is not None)
        raise KreproError(
            f"{what}: {needer} needs one of the objects that it holds; "
            f"add its name, such as {shlex.quote(example.name)}"
        )


def _identify_file(search: Search, path: Path) -> Artifact:
    """Look a file up by the digest of its content."""
    content = path.read_bytes()
    artifact = Artifact("object", search.by_digest(sha256(content)), content=content)
    if not artifact.hits:
        root = search.history.workspace.root
        absolute_path = path.parent.resolve() / path.name
        artifact.unknown = [_describe_unknown_object(str(path), content)]
        artifact.expected_here = [hit for hit in search.present if root / hit.path == absolute_path]
    return artifact


def _identify_shard(search: Search, shard: Path, entry: str | None) -> Artifact:
    """Look up the objects in a shard's archives, or only the one that `entry` names.

    If an install has left a receipt in the shard, only this workspace's archives are read.
    """
    own_files = receipts.own_files(shard.resolve(), search.history.workspace.params.archive)
    archives = [file for path, file in sorted(own_files.items()) if path.endswith(".kpack")]
    if entry:
        for file in archives:
            with contextlib.suppress(NoSuchEntryError):
                return _identify_archive(search, file, entry, given_path=shard)
        raise NoSuchEntryError(shard, entry)

    artifact = Artifact("shard", [], shard)
    artifact.other_packers_files = receipts.shard_files(shard.resolve()).keys() - own_files.keys()
    for file in archives:
        part = _identify_archive(search, file, None, given_path=shard)
        artifact.hits += part.hits
        artifact.unknown += part.unknown
        artifact.imported |= part.imported
    return artifact


def _identify_archive(
    search: Search, file: Path, entry_name: str | None, *, given_path: Path
) -> Artifact:
    """Look up the objects in an archive, or only the one that `entry_name` names."""
    archive = open_archive(file)
    entries = pick_entries(archive, file, [entry_name] if entry_name else [])
    if entry_name and len(entries) > 1:
        raise KreproError(
            f"{file}: {entry_name!r} matches {len(entries)} entries; see `krepro kpack list`"
        )

    artifact = Artifact("object" if entry_name else "shard", [], given_path)
    digests = {}
    for entry in entries:
        try:
            digests[entry] = sha256(archive.extract(entry))
        except FormatError as error:
            artifact.unknown.append(f"{file} {error}")

    hits = search.by_entries([(digest, entry.key) for entry, digest in digests.items()])
    for entry, digest in digests.items():
        if hit := hits.get((digest, entry.key)):
            artifact.hits.append(hit)
            if not hit.has_source:
                artifact.imported[digest] = archive.extract(entry)
        else:
            artifact.unknown.append(_describe_unknown_object(entry.key, archive.extract(entry)))
        if entry_name:
            artifact.content = archive.extract(entry)
    return artifact


def _describe_unknown_object(name: str, content: bytes) -> str:
    """Return the digest of an unrecorded object, and the target and kernels in its ELF file."""
    head = f"{name} has the SHA-256 {sha256(content)}"
    try:
        code = code_object.read(content)
    except FormatError as error:
        return f"{head}, and {error}"
    kernels = "; ".join(
        f"{kernel.symbol} ({len(kernel.arguments)} arguments, {kernel.vgprs} VGPRs, "
        f"{kernel.sgprs} SGPRs, {kernel.lds_bytes} bytes of LDS)"
        for kernel in code.kernels[:_MOST_KERNELS]
    )
    if len(code.kernels) > _MOST_KERNELS:
        kernels += f"; and {len(code.kernels) - _MOST_KERNELS:,} more"
    return (
        f"{head}, and says it is a version {code.version} object for {code.target.name}: {kernels}"
    )
