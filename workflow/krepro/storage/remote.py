"""Read, write and delete single blobs on a DVC remote.

A remote that is a folder is accessed directly. Any other remote is accessed through DVC.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from krepro.common.digests import sha256
from krepro.errors import FormatError, KreproError
from krepro.formats import pointer, urls
from krepro.formats.pointer import Pointer
from krepro.storage.dvc.project import BLOBS, DvcProject, blob_path
from krepro.storage.dvc.remote_files import RemoteFiles, is_missing_plugin
from krepro.storage.files import list_files, read_if_present, write_atomically

CONNECTIONS = 10
_FORBIDDEN = 403
_NOTES = "krepro"
_BLOB = re.compile(r"[0-9a-f]{2}/[0-9a-f]{30}(\.dir)?")


class WithheldError(KreproError):
    """An error for a blob to which the server denies access, so that it may or may not exist.

    S3 responds like this for a missing blob, if the user may not list the bucket.
    """


class Remote(Protocol):
    """A store of blobs, each named by its MD5.

    The store also holds notes: small files through which concurrent runs of krepro coordinate.
    """

    def get(self, md5: str) -> bytes | None:
        """Return a blob, or None if the remote says that it has none. May raise WithheldError."""

    def put(self, md5: str, content: bytes) -> None:
        """Upload a blob, replacing any blob of that name."""

    def sizes(self) -> dict[str, int]:
        """Return the current size of every blob, by MD5."""

    def remove(self, md5s: Sequence[str]) -> None:
        """Delete these blobs."""

    def read_note(self, name: str) -> bytes | None:
        """Return a note's current content, or None if there is none. May raise WithheldError."""

    def write_note(self, name: str, content: bytes) -> None:
        """Create or replace a note."""

    def remove_note(self, name: str) -> None:
        """Delete a note, if it exists."""

    def note_names(self) -> list[str]:
        """Return the names of all notes."""


class _Folder:
    """A remote that is a folder on this machine."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, md5: str) -> bytes | None:
        return read_if_present(self._folder / blob_path(md5))

    def put(self, md5: str, content: bytes) -> None:
        write_atomically(self._folder / blob_path(md5), content)

    def sizes(self) -> dict[str, int]:
        files = list_files(self._folder / BLOBS).items()
        return _blob_sizes(
            {path: entry.stat(follow_symlinks=False).st_size for path, entry in files}
        )

    def remove(self, md5s: Sequence[str]) -> None:
        for md5 in md5s:
            (self._folder / blob_path(md5)).unlink(missing_ok=True)

    def read_note(self, name: str) -> bytes | None:
        return read_if_present(self._folder / _NOTES / name)

    def write_note(self, name: str, content: bytes) -> None:
        write_atomically(self._folder / _NOTES / name, content)

    def remove_note(self, name: str) -> None:
        (self._folder / _NOTES / name).unlink(missing_ok=True)

    def note_names(self) -> list[str]:
        return list(list_files(self._folder / _NOTES))


class _Server:
    """A remote that is reached over a network, through one of DVC's storage plugins."""

    def __init__(self, project: DvcProject, name: str) -> None:
        self._name = name
        with self._explain_errors():
            self._files = RemoteFiles(project, name)

    def get(self, md5: str) -> bytes | None:
        return self._read_if_present(blob_path(md5))

    def put(self, md5: str, content: bytes) -> None:
        with self._explain_errors():
            self._files.write(blob_path(md5), content)

    def sizes(self) -> dict[str, int]:
        if self._files.is_http:
            raise KreproError(
                f"the remote {self._name!r} is a web server, which can neither list nor delete; "
                f"name the store behind it, with `dvc remote modify --local {self._name} url URL`"
            )
        with self._explain_errors():
            return _blob_sizes(self._files.sizes(BLOBS))

    def remove(self, md5s: Sequence[str]) -> None:
        if md5s:
            with self._explain_errors():
                self._files.remove_many([blob_path(md5) for md5 in md5s])

    def read_note(self, name: str) -> bytes | None:
        with self._explain_errors():
            self._files.forget_listings()
        return self._read_if_present(f"{_NOTES}/{name}")

    def write_note(self, name: str, content: bytes) -> None:
        with self._explain_errors():
            self._files.write(f"{_NOTES}/{name}", content)

    def remove_note(self, name: str) -> None:
        with self._explain_errors(), contextlib.suppress(FileNotFoundError):
            self._files.remove(f"{_NOTES}/{name}")

    def note_names(self) -> list[str]:
        with self._explain_errors():
            return self._files.names(_NOTES)

    def _read_if_present(self, path: str) -> bytes | None:
        """Return a file's content, or None if the file is missing but its bucket is not."""
        with self._explain_errors():
            try:
                return self._read(path)
            except Exception as error:
                code = _error_code(error)
                if code in ("AccessDenied", _FORBIDDEN):
                    raise WithheldError(
                        f"the remote {self._name!r} denies access to {path}"
                    ) from None
                if isinstance(error, FileNotFoundError) and code != "NoSuchBucket":
                    return None
                raise

    def _read(self, path: str) -> bytes:
        """Return a file's content, or raise the most specific error that the server gives."""
        try:
            return self._files.read(path)
        except OSError as error:
            # s3fs starts with a HEAD request, whose response has a status but no error code.
            # A request for a range of bytes fails with the error code.
            if _error_code(error) in ("403", "404"):
                self._files.read_first_byte(path)
            raise

    @contextlib.contextmanager
    def _explain_errors(self) -> Iterator[None]:
        """Turn any error of a storage plugin into a KreproError that shows no credentials."""
        try:
            yield
        except WithheldError:
            raise
        except Exception as error:  # Each of DVC's plugins has its own error classes.
            if is_missing_plugin(error):
                repair = "install krepro[s3], or DVC's plugin for it"
            else:
                repair = "check its URL and credentials"
            cause = urls.without_credentials(str(error))
            raise KreproError(
                f"the remote {self._name!r} cannot be reached: {cause}; {repair}"
            ) from None


def open_remote(project: DvcProject, name: str) -> Remote:
    """Open a DVC remote by name. Raises KreproError if it is unknown or unsupported."""
    settings = project.remote(name)
    if settings is None:
        raise KreproError(f"DVC has no remote {name!r}; add it with `dvc remote add {name} URL`")
    if settings.keeps_versions:
        raise KreproError(
            f"the remote {name!r} has `version_aware` or `worktree` set, so DVC would rewrite each "
            "pointer into a form that neither krepro nor ROCm's fetcher reads; remove that setting "
            "from .dvc/config, or name another remote in the pointers"
        )
    return _Folder(settings.folder) if settings.folder else _Server(project, name)


def download_files(
    remote: Remote, tracked: Pointer, digests: Mapping[str, str]
) -> dict[str, bytes]:
    """Return those of a version's named files that a remote still has with the right digest."""
    files = {}
    with contextlib.suppress(FormatError, WithheldError):
        listing = pointer.read_listing(remote.get(tracked.contents.md5) or b"")
        for file in listing.keys() & digests.keys():
            with contextlib.suppress(WithheldError):
                content = remote.get(listing[file])
                if content is not None and sha256(content) == digests[file]:
                    files[file] = content
    return files


def _blob_sizes(sizes: dict[str, int]) -> dict[str, int]:
    """Convert sizes by path to sizes by MD5, leaving out files that are not blobs."""
    return {path.replace("/", ""): size for path, size in sizes.items() if _BLOB.fullmatch(path)}


def _error_code(error: Exception) -> str | int | None:
    """Return S3's error code or the HTTP status behind an error, or None if it has neither."""
    response = getattr(error.__cause__, "response", None)
    if isinstance(response, dict):
        return str(response.get("Error", {}).get("Code"))
    return getattr(error, "status", None)
