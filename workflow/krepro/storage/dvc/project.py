"""Read a DVC project's settings, and find blobs in its cache and in remotes that are folders."""

import functools
import importlib.util
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from krepro.common.digests import sha256
from krepro.errors import FormatError, KreproError
from krepro.formats import pointer
from krepro.formats.pointer import Pointer
from krepro.storage.files import read_if_present

BLOBS = "files/md5"


def blob_path(md5: str) -> str:
    """Return the path at which a cache or a remote stores the blob with this MD5."""
    return f"{BLOBS}/{md5[:2]}/{md5[2:]}"


def _has_dvc() -> bool:
    return importlib.util.find_spec("dvc") is not None


def require_dvc() -> None:
    """Raise ModuleNotFoundError if DVC is not installed.

    In a child process, a missing DVC would look like any other failure.
    """
    if not _has_dvc():
        raise ModuleNotFoundError("No module named 'dvc'", name="dvc")


@dataclass(frozen=True)
class RemoteSettings:
    """The settings of a remote that krepro needs."""

    folder: Path | None  # None for a remote that is reached over a network
    keeps_versions: bool  # the remote stores files under their own names, and not by content
    protocol: str | None = None  # such as `s3`; None if DVC's plugin for it is missing
    asks_for_password: bool = False


class DvcProject:
    """A snapshot of a DVC project's settings, with access to its local stores.

    The local stores are the cache and a remote that is a folder, since neither needs a network.
    Only DVC can say where they are. Without DVC there are no local stores, and no file is known to
    be lost.
    """

    def __init__(self, workspace_root: Path) -> None:
        self.workspace_root = workspace_root
        folders = (workspace_root, *workspace_root.parents)
        self.root = next((folder for folder in folders if (folder / ".dvc").is_dir()), None)
        self._dvc_folder = (self.root or workspace_root) / ".dvc"
        self._has_dvc = _has_dvc()
        self._remotes: dict[str, RemoteSettings | None] = {}
        self._listings: dict[tuple[str, str], dict[str, str]] = {}

    @property
    def is_installed(self) -> bool:
        """Whether DVC can be imported, which it cannot in a light install."""
        return self._has_dvc

    @functools.cached_property
    def _config(self) -> Any:
        """Return the settings as DVC itself reads them, so that krepro and DVC always agree."""
        from dvc.config import Config, ConfigError

        try:
            return Config(str(self._dvc_folder) if self.root else None)
        except ConfigError as error:
            path = self._dvc_folder / "config"
            raise KreproError(f"{path}: {error}; repair it by hand") from None

    @functools.cached_property
    def cache(self) -> Path:
        """Return the folder of DVC's cache."""
        settings = self._config["cache"]
        # `cache.local` names a remote that serves as the cache.
        remote = self.remote(settings["local"]) if settings.get("local") else None
        folder = remote.folder if remote else settings.get("dir")
        return Path(folder) if folder else self._dvc_folder / "cache"

    def remote_name(self, tracked: Pointer) -> str:
        """Return the name of a pointer's remote, or of the default remote if it names none."""
        if tracked.remote:
            return tracked.remote
        default = self._config["core"].get("remote") if self._has_dvc else None
        return default or pointer.DEFAULT_REMOTE

    def shared_remote_urls(self) -> dict[str, str]:
        """Return the URL of each remote in `.dvc/config`, by name, with the default remote first.

        That file is in git. Remotes in `config.local` or in the user's own settings are left out.
        """
        config = self._config.read("repo")
        remotes = config.get("remote", {})
        default = config.get("core", {}).get("remote")
        names = sorted(remotes, key=lambda name: name != default)
        return {name: str(remotes[name].get("url", "")) for name in names}

    def remote(self, name: str) -> RemoteSettings | None:
        """Return a remote's settings, or None if DVC has no remote of that name."""
        if name not in self._remotes:
            self._remotes[name] = self._read_remote(name)
        return self._remotes[name]

    def _read_remote(self, name: str) -> RemoteSettings | None:
        from dvc.config import ConfigError, RemoteNotFoundError
        from dvc.fs import LocalFileSystem, get_cloud_fs

        try:
            file_system_class, settings, path = get_cloud_fs(self._config, name=name)
        except RemoteNotFoundError:
            return None
        except (ConfigError, RecursionError) as error:
            raise KreproError(f"DVC's remote {name!r}: {error}; repair .dvc/config") from None
        except ImportError:  # The plugin is missing, which matters only when the remote is used.
            return RemoteSettings(None, keeps_versions=False)
        is_folder = issubclass(file_system_class, LocalFileSystem)
        if is_folder and not os.path.isabs(path):
            raise KreproError(
                f"DVC reads the URL of the remote {name!r} as the folder {path!r}, relative to "
                f"wherever DVC runs; give a plain path, with `dvc remote modify {name} url PATH`"
            )
        return RemoteSettings(
            Path(path) if is_folder else None,
            keeps_versions=bool(settings.get("version_aware") or settings.get("worktree")),
            protocol=file_system_class.protocol,
            asks_for_password=bool(settings.get("ask_password")),
        )

    def redirect_locally(self, tracked: Path, real: Path) -> None:
        """Redirect each remote whose URL in `config` is `tracked` to `real`, in `config.local`.

        The override is removed when `config` stops naming `tracked`. A user's own override stays.
        """
        if not self._has_dvc:
            return
        from dvc.config_schema import RelPath

        shared_remotes = self._config.read("repo").get("remote", {})
        local_remotes = self._config.read("local").get("remote", {})
        for name, remote in shared_remotes.items():
            local_url = local_remotes.get(name, {}).get("url", ".")
            override = os.path.normpath(local_url)
            has_override = override != "."
            # An override that krepro wrote is relative, so it dangles once the checkout is moved.
            is_from_krepro = isinstance(local_url, RelPath) and Path(override).match(
                "krepro/remote"
            )
            is_dangling = is_from_krepro and not Path(override).parents[1].exists()
            needs_override = os.path.normpath(remote.get("url", "")) == str(tracked)
            if needs_override and (is_dangling or not has_override):
                with self._config.edit("local") as settings:
                    settings["remote"].setdefault(name, {})["url"] = RelPath(str(real))
            elif not needs_override and (is_dangling or override == str(real)):
                with self._config.edit("local") as settings:
                    del settings["remote"][name]["url"]
                    if not settings["remote"][name]:
                        del settings["remote"][name]

    def has_network_remote(self, tracked: Pointer) -> bool:
        """Return whether a pointer's remote is reached over a network."""
        if not self._has_dvc:
            return False
        remote = self.remote(self.remote_name(tracked))
        return remote is not None and remote.folder is None

    def lost_files(self, tracked: Pointer) -> list[str] | None:
        """Return a folder's files that have no intact blob in a local store.

        Return None if the folder's listing has no intact blob either.
        """
        if not self._has_dvc:
            return []
        listing = self._local_listing(tracked, tracked.contents.md5)
        if not listing:
            return None
        return [file for file, md5 in listing.items() if self._local_blob(tracked, md5) is None]

    def can_pull(self, tracked: Pointer) -> bool:
        """Return whether `dvc pull` may succeed, as far as is known without the network."""
        return self.has_network_remote(tracked) or self.lost_files(tracked) == []

    def cache_is_damaged(self, tracked: Pointer, file: str) -> bool:
        """Return whether the cache holds a damaged blob for one file of a folder.

        DVC trusts its cache, so a pull would put the damaged file back.
        """
        md5 = self._local_listing(tracked, tracked.contents.md5).get(file)
        cached = read_if_present(self.cache / blob_path(md5)) if md5 else None
        return cached is not None and pointer.md5(cached) != md5

    def can_check_out(self, tracked: Pointer) -> bool:
        """Return whether the cache alone has a folder's listing and all of its files."""
        if not self._has_dvc:
            return False
        md5s = self._local_listing(tracked, tracked.contents.md5).values()
        return bool(md5s) and bool(self.has_all_cached([tracked.contents.md5, *md5s]))

    def has_all_cached(self, md5s: Iterable[str]) -> bool | None:
        """Return whether the cache has all of these blobs intact, or None without DVC."""
        if not self._has_dvc:
            return None
        return all(_read_intact_blob(self.cache, md5) is not None for md5 in md5s)

    def has_cached(self, content: bytes) -> bool:
        """Return whether the cache has a blob with exactly this content."""
        return read_if_present(self.cache / blob_path(pointer.md5(content))) == content

    def find_local_file(
        self, tracked: Pointer, file: str, digest: str, *, search: bool
    ) -> bytes | None:
        """Return a folder's file with this SHA-256 from a local store, or None.

        With `search`, the file may come from any listing in those stores, and not only from the one
        that the pointer names.
        """
        for listing in self._listings_to_try(tracked, search=search):
            md5 = self._local_listing(tracked, listing).get(file)
            content = self._local_blob(tracked, md5) if md5 else None
            if content is not None and sha256(content) == digest:
                return content
        return None

    def _listings_to_try(self, tracked: Pointer, *, search: bool) -> Iterator[str]:
        """Yield the MD5 of the pointer's listing and, with `search`, of every local listing."""
        yield tracked.contents.md5
        if not search:
            return
        for store in self._local_stores(tracked):
            for path in sorted(store.glob(f"{BLOBS}/??/*.dir")):
                yield path.parent.name + path.name

    def _local_listing(self, tracked: Pointer, md5: str) -> dict[str, str]:
        """Return a listing from a local store. It is empty if it is missing or damaged."""
        key = (self.remote_name(tracked), md5)
        if key not in self._listings:
            content = self._local_blob(tracked, md5)
            try:
                self._listings[key] = pointer.read_listing(content) if content else {}
            except FormatError:
                self._listings[key] = {}
        return self._listings[key]

    def _local_blob(self, tracked: Pointer, md5: str) -> bytes | None:
        """Return a blob from the first local store that has it intact, or None."""
        for store in self._local_stores(tracked):
            content = _read_intact_blob(store, md5)
            if content is not None:
                return content
        return None

    def _local_stores(self, tracked: Pointer) -> Iterator[Path]:
        """Yield the cache, and then the pointer's remote if that is a folder."""
        if not self._has_dvc:
            return
        yield self.cache
        remote = self.remote(self.remote_name(tracked))
        if remote and remote.folder:
            yield remote.folder


def _read_intact_blob(store: Path, md5: str) -> bytes | None:
    """Return a blob from a cache or a folder remote, or None if it is missing or damaged."""
    content = read_if_present(store / blob_path(md5))
    if content is None or pointer.md5(content) != md5.removesuffix(".dir"):
        return None
    return content
