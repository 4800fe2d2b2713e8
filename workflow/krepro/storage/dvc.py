"""The DVC project around a workspace. DVC is imported only when one of its settings is needed."""

import functools
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from krepro.common.digests import sha256
from krepro.errors import FormatError, KreproError
from krepro.formats import pointer
from krepro.formats.pointer import Pointer
from krepro.storage.files import read_if_present
from krepro.storage.git import plain_environment


def blob_path(md5: str) -> str:
    """Where a cache or a remote keeps a file or a listing."""
    return f"files/md5/{md5[:2]}/{md5[2:]}"


@dataclass(frozen=True)
class RemoteSettings:
    folder: Path | None  # None for a server
    keeps_versions: bool  # it stores files under their own names, and not by content


class DvcProject:
    """A snapshot, like a workspace. "Near" is the cache or a folder remote: no network is used."""

    def __init__(self, workspace_root: Path) -> None:
        self._workspace = workspace_root
        folders = (workspace_root, *workspace_root.parents)
        self.root = next((folder for folder in folders if (folder / ".dvc").is_dir()), None)
        self._remotes: dict[str, RemoteSettings | None] = {}
        self._listings: dict[tuple[str, str], dict[str, str]] = {}

    @functools.cached_property
    def _config(self) -> Any:
        """Read by DVC itself, so that both take every line for the same thing."""
        from dvc.config import Config, ConfigError

        folder = (self.root or self._workspace) / ".dvc"
        try:
            return Config(str(folder) if self.root else None)
        except ConfigError as error:
            raise KreproError(f"{folder / 'config'}: {error}; repair it by hand") from None

    @functools.cached_property
    def cache(self) -> Path:
        settings = self._config["cache"]
        named = self.remote(settings["local"]) if settings.get("local") else None
        folder = named.folder if named else settings.get("dir")
        return Path(folder or (self.root or self._workspace) / ".dvc/cache")

    def remote_name(self, of: Pointer) -> str:
        return of.remote or self._config["core"].get("remote") or pointer.DEFAULT_REMOTE

    def remote(self, name: str) -> RemoteSettings | None:
        """None if DVC has no remote of that name."""
        if name not in self._remotes:
            self._remotes[name] = self._read_remote(name)
        return self._remotes[name]

    def _read_remote(self, name: str) -> RemoteSettings | None:
        from dvc.config import ConfigError, RemoteNotFoundError
        from dvc.fs import LocalFileSystem, get_cloud_fs

        try:
            system, settings, path = get_cloud_fs(self._config, name=name)
        except RemoteNotFoundError:
            return None
        except (ConfigError, RecursionError) as error:
            raise KreproError(f"DVC's remote {name!r}: {error}; repair .dvc/config") from None
        except ImportError:  # its plugin, which only reaching it needs
            return RemoteSettings(None, keeps_versions=False)
        is_a_folder = issubclass(system, LocalFileSystem)
        if is_a_folder and not os.path.isabs(path):
            raise KreproError(
                f"DVC takes the URL of the remote {name!r} for a folder called {path!r} in wherever "
                f"it runs; give a plain path, with `dvc remote modify {name} url PATH`"
            )
        return RemoteSettings(
            Path(path) if is_a_folder else None,
            keeps_versions=bool(settings.get("version_aware") or settings.get("worktree")),
        )

    def is_on_a_server(self, of: Pointer) -> bool:
        remote = self.remote(self.remote_name(of))
        return remote is not None and remote.folder is None

    def lost_files(self, of: Pointer) -> list[str] | None:
        """The files that have no sound blob near. None if their listing has none either."""
        listing = self._near_listing(of, of.contents.md5)
        lost = [file for file, md5 in listing.items() if self._near_blob(of, md5) is None]
        return lost if listing else None

    def can_pull(self, of: Pointer) -> bool:
        """Whether `dvc pull` stands a chance, as far as can be told with no network."""
        return self.is_on_a_server(of) or self.lost_files(of) == []

    def cache_is_damaged(self, of: Pointer, file: str) -> bool:
        """Then a pull would put the damage back, as DVC trusts its cache."""
        md5 = self._near_listing(of, of.contents.md5).get(file)
        cached = read_if_present(self.cache / blob_path(md5)) if md5 else None
        return cached is not None and pointer.md5(cached) != md5

    def has_cached(self, content: bytes) -> bool:
        return read_if_present(self.cache / blob_path(pointer.md5(content))) == content

    def near_file(self, of: Pointer, file: str, digest: str, *, search: bool) -> bytes | None:
        """A file of a tracked folder. With `search`, from any folder that ever held it."""
        for listing in self._listings_to_try(of, search=search):
            md5 = self._near_listing(of, listing).get(file)
            content = self._near_blob(of, md5) if md5 else None
            if content is not None and sha256(content) == digest:
                return content
        return None

    def _listings_to_try(self, of: Pointer, *, search: bool) -> Iterator[str]:
        yield of.contents.md5
        for store in self._near_stores(of) if search else ():
            for path in sorted(store.glob("files/md5/??/*.dir")):
                yield path.parent.name + path.name

    def _near_listing(self, of: Pointer, md5: str) -> dict[str, str]:
        key = (self.remote_name(of), md5)
        if key not in self._listings:
            try:
                self._listings[key] = pointer.read_listing(self._near_blob(of, md5) or b"[]")
            except FormatError:
                self._listings[key] = {}
        return self._listings[key]

    def _near_blob(self, of: Pointer, md5: str) -> bytes | None:
        for store in self._near_stores(of):
            content = read_if_present(store / blob_path(md5))
            if content is not None and pointer.md5(content) == md5.removesuffix(".dir"):
                return content
        return None

    def _near_stores(self, of: Pointer) -> Iterator[Path]:
        yield self.cache
        remote = self.remote(self.remote_name(of))
        if remote and remote.folder:
            yield remote.folder

    def run(self, *arguments: str, quiet: bool = True) -> None:
        """Run DVC in the workspace. It waits for another DVC command rather than failing."""
        if self.root is None:
            raise KreproError(f"{self._workspace} is in no DVC project; run `dvc init`")
        done = subprocess.run(
            [sys.executable, "-P", "-m", "dvc", "--wait-for-lock", *arguments],
            cwd=self._workspace,
            env=plain_environment(self._workspace) | {"DVC_NO_ANALYTICS": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=quiet,
            text=True,
            preexec_fn=_dying_with_this_process(),
            check=False,
        )
        if done.returncode:
            said = f":\n{done.stderr.strip()}" if quiet else ""
            raise KreproError(f"`dvc {arguments[0]}` failed{said}")


def _dying_with_this_process() -> "functools.partial[None] | None":
    if sys.platform != "linux":
        return None
    from krepro.common.linux import die_with

    return functools.partial(die_with, os.getpid())
