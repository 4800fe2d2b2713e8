"""Read and write the files of a remote, through DVC's plugin for it."""

import os
from collections.abc import Iterable
from pathlib import Path

from krepro.storage.dvc.project import DvcProject


class RemoteFiles:
    """The files on a remote, reached through DVC's plugin for it. Paths are relative to its URL.

    The constructor and the methods raise the plugin's own errors, which differ between plugins.
    """

    def __init__(self, project: DvcProject, name: str) -> None:
        os.environ["DVC_NO_ANALYTICS"] = "1"
        from dvc.repo import Repo

        with Repo(str(project.root)) as repository:
            remote = repository.cloud.get_remote(name)
        self._file_system = remote.fs
        self._base = remote.path.rstrip("/")

    @property
    def is_http(self) -> bool:
        return self._file_system.protocol in ("http", "https")

    def read(self, path: str) -> bytes:
        return bytes(self._file_system.cat_file(f"{self._base}/{path}"))

    def read_first_byte(self, path: str) -> bytes:
        return bytes(self._file_system.cat_file(f"{self._base}/{path}", start=0, end=1))

    def write(self, path: str, content: bytes) -> None:
        """Upload content from a temporary file, as DVC does.

        Only an upload from a file follows settings such as the `method` of an HTTP remote.
        """
        import tempfile

        destination = f"{self._base}/{path}"
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "blob").write_bytes(content)
            self._file_system.makedirs(self._file_system.parent(destination), exist_ok=True)
            self._file_system.put_file(f"{folder}/blob", destination)

    def remove(self, path: str) -> None:
        self._file_system.remove(f"{self._base}/{path}")

    def remove_many(self, paths: Iterable[str]) -> None:
        self._file_system.remove([f"{self._base}/{path}" for path in paths])

    def names(self, folder: str) -> list[str]:
        """Return the base names of the files that are below a folder now."""
        self.forget_listings()
        paths = self._file_system.fs.find(f"{self._base}/{folder}")
        return [path.rpartition("/")[2] for path in paths]

    def sizes(self, folder: str) -> dict[str, int]:
        """Return the size of each file that is below a folder now, by its path in that folder."""
        self.forget_listings()
        files = self._file_system.fs.find(f"{self._base}/{folder}", detail=True)
        return {path.rpartition(f"{folder}/")[2]: info["size"] for path, info in files.items()}

    def forget_listings(self) -> None:
        """Drop the plugin's cached listings, so that other machines' changes become visible."""
        self._file_system.fs.invalidate_cache()


def is_missing_plugin(error: Exception) -> bool:
    """Return whether an error of `RemoteFiles` means that the remote's plugin is not installed."""
    return isinstance(error, ImportError) or "Missing" in type(error).__name__
