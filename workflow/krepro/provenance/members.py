"""Tell which of the code objects in a library, a static archive, a wheel or a bundle are recorded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from krepro.common.digests import sha256
from krepro.errors import FormatError, KreproError
from krepro.formats import code_object
from krepro.model.inner_code import ProcessorCode, Unread
from krepro.model.left_out import LeftOut
from krepro.provenance.search import Hit, Search
from krepro.storage.containers import read_code_or_raise

_MOST_CANDIDATES = 20


@dataclass(frozen=True)
class Member:
    """An object within a file, or a part of the file that cannot be read."""

    name: str
    sha256: str | None = None
    stored_sha256: str | None = None  # of the bundle in which `import` would keep the object
    target: str | None = None
    kernels: tuple[str, ...] = ()
    problem: str | None = None  # why it, or its metadata, cannot be read
    hit: Hit | None = None

    @property
    def status(self) -> Literal["built", "imported", "unknown", "unread"]:
        """Whether this repository compiled the object, only keeps it, or does not know it."""
        if self.hit:
            return "built" if self.hit.has_source else "imported"
        return "unknown" if self.sha256 else "unread"


def find_members(
    search: Search, path: Path, arches: Sequence[str], left_out: LeftOut
) -> list[Member]:
    """Return all that a file holds, each with the object that records it, if any does."""
    members = [member for member, _ in _read_members(path, arches, left_out)]
    return _with_hits(search, members)


def pick_member(
    search: Search, path: Path, entry: str, arches: Sequence[str]
) -> tuple[Member, bytes]:
    """Return the one object that `entry` names, by its name, the end of that, or a kernel's symbol."""
    matches: list[Member] = []
    content = b""
    for member, member_content in _read_members(path, arches, LeftOut()):
        if member.name == entry:
            matches, content = [member], member_content
            break
        if member.name.endswith(f"/{entry}") or entry in member.kernels:
            matches.append(member)
            content = member_content
    if not matches:
        raise KreproError(f"{path}: has no object or kernel {entry!r}; leave it out to list them")
    if len(matches) > 1:
        listed = "".join(f"\n  {member.name}" for member in matches[:_MOST_CANDIDATES])
        raise KreproError(
            f"{path}: {entry!r} matches {len(matches)} objects; give one, as:{listed}"
        )
    if matches[0].status == "unread":
        raise KreproError(f"{path}: {matches[0].name} {matches[0].problem}")
    return _with_hits(search, matches)[0], content


def _read_members(
    path: Path, arches: Sequence[str], left_out: LeftOut
) -> Iterator[tuple[Member, bytes]]:
    for found in read_code_or_raise(path, left_out, arches):
        if isinstance(found, Unread):
            yield Member(found.name or path.name, problem=found.explanation), b""
        else:
            yield from _members_of(found)


def _members_of(code: ProcessorCode) -> Iterator[tuple[Member, bytes]]:
    stored = None if code.content is code.variants[0].content else sha256(code.content)
    for name, content in code.variants:
        member = Member(name, sha256(content), stored)
        try:
            parsed = code_object.read(content)
        except FormatError as error:
            yield replace(member, problem=str(error)), content
        else:
            kernels = tuple(kernel.symbol for kernel in parsed.kernels)
            yield replace(member, target=parsed.target.name, kernels=kernels), content


def _with_hits(search: Search, members: list[Member]) -> list[Member]:
    """Look the members up by their bytes. An object with a source can say more, and so goes first."""
    digests = {digest for one in members for digest in (one.sha256, one.stored_sha256) if digest}
    recorded = search.by_digests(digests)
    found = []
    for member in members:
        hits = [
            *recorded.get(member.sha256 or "", ()),
            *recorded.get(member.stored_sha256 or "", ()),
        ]
        found.append(replace(member, hit=max(hits, key=lambda hit: hit.has_source, default=None)))
    return found
