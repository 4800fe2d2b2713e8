"""A DVC remote, blob by blob. A folder needs no DVC; any other kind is reached through it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from krepro.errors import KreproError
from krepro.storage.dvc import DvcProject, blob_path
from krepro.storage.files import read_if_present, write_atomically


class Remote(Protocol):
    def get(self, md5: str) -> bytes | None:
        """None only if the remote says that it has no such blob."""

    def put(self, md5: str, content: bytes) -> None: ...


class _Folder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, md5: str) -> bytes | None:
        return read_if_present(self._folder / blob_path(md5))

    def put(self, md5: str, content: bytes) -> None:
        write_atomically(self._folder / blob_path(md5), content)


class _Server:
    def __init__(self, project: DvcProject, name: str) -> None:
        self._name = name
        os.environ["DVC_NO_ANALYTICS"] = "1"
        with self._explained():
            from dvc.repo import Repo

            with Repo(str(project.root)) as repository:
                remote = repository.cloud.get_remote(name)
            self._files, self._base = remote.fs.fs, remote.path.rstrip("/")

    def get(self, md5: str) -> bytes | None:
        with self._explained(), contextlib.suppress(FileNotFoundError):
            return bytes(self._files.cat_file(f"{self._base}/{blob_path(md5)}"))
        return None

    def put(self, md5: str, content: bytes) -> None:
        with self._explained():
            self._files.pipe_file(f"{self._base}/{blob_path(md5)}", content)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each of DVC's back ends has errors of its own
            needs_plugin = isinstance(error, ImportError) or "Missing" in type(error).__name__
            repair = (
                "install krepro[s3], or DVC's plugin for it"
                if needs_plugin
                else "check its URL and credentials"
            )
            raise KreproError(
                f"the remote {self._name!r} cannot be reached: {error}; {repair}"
            ) from None


def open_remote(project: DvcProject, name: str) -> Remote:
    if not project.has_remote(name):
        raise KreproError(f"DVC has no remote {name!r}; add it with `dvc remote add {name} URL`")
    folder = project.remote_folder(name)
    return _Folder(folder) if folder else _Server(project, name)
