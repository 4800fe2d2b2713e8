"""A DVC remote, blob by blob. A folder needs no DVC; any other kind is reached through it."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from krepro.errors import KreproError
from krepro.formats import urls
from krepro.storage.dvc import BLOBS, DvcProject, blob_path
from krepro.storage.files import list_files, read_if_present, write_atomically

CONNECTIONS = 10
_FORBIDDEN = 403
_NOTES = "krepro"
_BLOB = re.compile(r"[0-9a-f]{2}/[0-9a-f]{30}(\.dir)?")


class WithheldError(KreproError):
    """The server knows who asks, but will not say whether it has a blob.

    S3 answers so for a missing one, to whoever may not list the bucket.
    """


class Remote(Protocol):
    """A store of blobs, by their MD5."""

    def get(self, md5: str) -> bytes | None:
        """None only if the remote says that it has no such blob. May raise WithheldError."""

    def put(self, md5: str, content: bytes) -> None: ...

    def sizes(self) -> dict[str, int]:
        """Of all its blobs, as it has them now."""

    def remove(self, md5s: Sequence[str]) -> None: ...

    # Notes are small files beside the blobs, by which krepro's runs tell each other what they do.

    def read_note(self, name: str) -> bytes | None: ...

    def write_note(self, name: str, content: bytes) -> None: ...

    def remove_note(self, name: str) -> None: ...

    def note_names(self) -> list[str]: ...


class _Folder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, md5: str) -> bytes | None:
        return read_if_present(self._folder / blob_path(md5))

    def put(self, md5: str, content: bytes) -> None:
        write_atomically(self._folder / blob_path(md5), content)

    def sizes(self) -> dict[str, int]:
        files = list_files(self._folder / BLOBS).items()
        return _by_md5({path: entry.stat(follow_symlinks=False).st_size for path, entry in files})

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
    def __init__(self, project: DvcProject, name: str) -> None:
        self._name = name
        os.environ["DVC_NO_ANALYTICS"] = "1"
        with self._explained():
            from dvc.repo import Repo

            with Repo(str(project.root)) as repository:
                remote = repository.cloud.get_remote(name)
            self._files = remote.fs
            self._base = remote.path.rstrip("/")

    def get(self, md5: str) -> bytes | None:
        return self._get(blob_path(md5))

    def read_note(self, name: str) -> bytes | None:
        with self._explained():
            self._files.fs.invalidate_cache()
        return self._get(f"{_NOTES}/{name}")

    def _get(self, path: str) -> bytes | None:
        with self._explained():
            try:
                return self._read(f"{self._base}/{path}")
            except Exception as error:
                code = _code_of(error)
                if code in ("AccessDenied", _FORBIDDEN):
                    raise WithheldError(f"the remote {self._name!r} withholds {path}") from None
                if isinstance(error, FileNotFoundError) and code != "NoSuchBucket":
                    return None
                raise

    def _read(self, path: str) -> bytes:
        try:
            return bytes(self._files.cat_file(path))
        except OSError as error:
            # s3fs starts with HEAD, whose answer gives no cause. That of a request for a range does.
            if _code_of(error) in ("403", "404"):
                self._files.cat_file(path, start=0, end=1)
            raise

    def put(self, md5: str, content: bytes) -> None:
        self._put(f"{self._base}/{blob_path(md5)}", content)

    def write_note(self, name: str, content: bytes) -> None:
        self._put(f"{self._base}/{_NOTES}/{name}", content)

    def remove_note(self, name: str) -> None:
        with self._explained(), contextlib.suppress(FileNotFoundError):
            self._files.remove(f"{self._base}/{_NOTES}/{name}")

    def note_names(self) -> list[str]:
        with self._explained():
            self._files.fs.invalidate_cache()
            found = self._files.fs.find(f"{self._base}/{_NOTES}")
        return [path.rpartition("/")[2] for path in found]

    def _put(self, path: str, content: bytes) -> None:
        """From a file, as DVC uploads: only that way follows a setting such as HTTP's `method`."""
        with self._explained(), tempfile.TemporaryDirectory() as folder:
            Path(folder, "blob").write_bytes(content)
            self._files.makedirs(self._files.parent(path), exist_ok=True)
            self._files.put_file(f"{folder}/blob", path)

    def sizes(self) -> dict[str, int]:
        if self._files.protocol in ("http", "https"):
            raise KreproError(
                f"the remote {self._name!r} is a web server, which can neither list nor delete; "
                f"name the store behind it, with `dvc remote modify --local {self._name} url URL`"
            )
        with self._explained():
            self._files.fs.invalidate_cache()
            found = self._files.fs.find(f"{self._base}/{BLOBS}", detail=True)
        return _by_md5(
            {path.rpartition(f"{BLOBS}/")[2]: facts["size"] for path, facts in found.items()}
        )

    def remove(self, md5s: Sequence[str]) -> None:
        with self._explained():
            if md5s:
                self._files.remove([f"{self._base}/{blob_path(md5)}" for md5 in md5s])

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except WithheldError:
            raise
        except Exception as error:  # each of DVC's back ends has errors of its own
            needs_plugin = isinstance(error, ImportError) or "Missing" in type(error).__name__
            repair = (
                "install krepro[s3], or DVC's plugin for it"
                if needs_plugin
                else "check its URL and credentials"
            )
            cause = urls.without_credentials(str(error))
            raise KreproError(
                f"the remote {self._name!r} cannot be reached: {cause}; {repair}"
            ) from None


def open_remote(project: DvcProject, name: str) -> Remote:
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


def _by_md5(sizes: dict[str, int]) -> dict[str, int]:
    return {path.replace("/", ""): size for path, size in sizes.items() if _BLOB.fullmatch(path)}


def _code_of(error: Exception) -> str | int | None:
    """S3's name for an error, or HTTP's status."""
    response = getattr(error.__cause__, "response", None)
    if isinstance(response, dict):
        return str(response.get("Error", {}).get("Code"))
    return getattr(error, "status", None)
