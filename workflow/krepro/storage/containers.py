"""Read the code objects in a file, however deeply it nests them.

A container is an offload bundle, a kpack archive, a host binary, a static archive or a wheel. Each
part of it is yielded as `ProcessorCode` or `Unread`, or is counted in `LeftOut`, so none goes unnoticed.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from krepro.errors import FormatError, KreproError
from krepro.formats.file_kinds import HEAD_BYTES, FileKind, kind_of, may_hold_code
from krepro.model.inner_code import ProcessorCode, Unread
from krepro.model.left_out import LeftOut
from krepro.storage.container_reader import ContainerReader, TooLargeError
from krepro.storage.mapped import Mappings
from krepro.storage.source_tree import (
    NotFetchedError,
    require_fetched,
    require_regular_file,
)


def read_code(
    path: Path, left_out: LeftOut, arches: Iterable[str] = ()
) -> Iterator[ProcessorCode | Unread]:
    """Yield what a file holds, with only one processor's code of one bundle in memory at a time.

    `arches`, if any, selects the objects that run on them. Raises TooLargeError past a limit, and
    NotFetchedError for a Git LFS pointer.
    """
    mappings = Mappings()
    try:
        require_regular_file(path)
        content = mappings.open(path)
    except FormatError as error:
        yield Unread("", *error.cause_and_repair)
        return
    except OSError as error:
        yield Unread("", f"cannot be read: {error.strerror}", "check the file")
        return
    require_fetched(bytes(content[:HEAD_BYTES]))
    for found in read_code_in(content, left_out, arches, path.name, mappings):
        mappings.release()
        yield found


def read_code_in(
    content: bytes | memoryview,
    left_out: LeftOut,
    arches: Iterable[str] = (),
    file_name: str = "",
    mappings: Mappings | None = None,
) -> Iterator[ProcessorCode | Unread]:
    """Yield what the content of a file holds."""
    reader = ContainerReader(mappings or Mappings(), left_out, frozenset(arches), len(content))
    return reader.read_file(memoryview(content), file_name)


def read_code_or_raise(
    path: Path, left_out: LeftOut, arches: Iterable[str] = ()
) -> Iterator[ProcessorCode | Unread]:
    """Yield the same as `read_code`, and name the file in an error."""
    try:
        yield from read_code(path, left_out, arches)
    except (NotFetchedError, TooLargeError) as error:
        raise KreproError(f"{path}: {error}") from None


def find_files_with_code(files: dict[str, Path], left_out: LeftOut) -> dict[str, FileKind]:
    """Return the kind of each file of a tree whose name or first bytes say that it may hold code.

    A host binary is left out if it is a link to another of the files, as `libfoo.so.1` usually is.
    """
    real_files = {file.resolve() for file in files.values() if not file.is_symlink()}
    kinds = {}
    for name, file in files.items():
        head = b""
        is_wanted = not file.exists()  # A broken link may stand for a folder of objects.
        if file.is_file():
            try:
                with file.open("rb") as stream:
                    head = stream.read(HEAD_BYTES)
            except OSError:
                is_wanted = True  # Reading it again reports why.
        kind = kind_of(head)
        is_alias = (
            kind is FileKind.HOST_BINARY and file.is_symlink() and file.resolve() in real_files
        )
        if (is_wanted or may_hold_code(name, head)) and not is_alias:
            kinds[name] = kind
        else:
            left_out.other_files += 1
    return kinds
