"""The DVC project around a workspace. DVC is imported only when it is needed.

A light install has no DVC. Its checks still run, but know nothing of the cache and the remotes.
"""

import contextlib
import functools
import importlib.util
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from krepro.common.digests import sha256
from krepro.errors import FormatError, KreproError
from krepro.formats import pointer
from krepro.formats.pointer import Pointer
from krepro.storage.files import read_if_present
from krepro.storage.git import plain_environment

BLOBS = "files/md5"
_NEEDED_TO_ADD = (
    "dvc.repo",
    "dvc.repo.index",
    "dvc.scm",
    "dvc_data.hashfile.state",
    "scmrepo.git.backend.dulwich",
    "networkx",
    "rich.status",
    "ruamel.yaml",
)
_SILENT = 50  # logging.CRITICAL


def blob_path(md5: str) -> str:
    """Where a cache or a remote keeps a file or a listing."""
    return f"{BLOBS}/{md5[:2]}/{md5[2:]}"


def _has_dvc() -> bool:
    return importlib.util.find_spec("dvc") is not None


def require_dvc() -> None:
    """Fail as an import would. In a child process, that would look like any other failure."""
    if not _has_dvc():
        raise ModuleNotFoundError("No module named 'dvc'", name="dvc")


def import_dvc() -> None:
    """Ahead of `add`, which would spend most of its time on that."""
    for name in _NEEDED_TO_ADD:
        with contextlib.suppress(ImportError):  # another version of DVC may do without it
            importlib.import_module(name)


@dataclass(frozen=True)
class RemoteSettings:
    """As much of a remote's settings as krepro needs."""

    folder: Path | None  # None for a server
    keeps_versions: bool  # it stores files under their own names, and not by content


class DvcProject:
    """DVC's settings and stores at one moment.

    "Near" is the cache or a folder remote, which need no network. Only DVC can say where those
    are, so without it nothing is near, and nothing is known to be lost.
    """

    def __init__(self, workspace_root: Path) -> None:
        self._workspace = workspace_root
        folders = (workspace_root, *workspace_root.parents)
        self.root = next((folder for folder in folders if (folder / ".dvc").is_dir()), None)
        self._has_dvc = _has_dvc()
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
        if of.remote:
            return of.remote
        default = self._config["core"].get("remote") if self._has_dvc else None
        return default or pointer.DEFAULT_REMOTE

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

    def redirect_locally(self, tracked: Path, real: Path) -> None:
        """Keep `config.local` leading to `real`, for just as long as `config` names `tracked`."""
        if not self._has_dvc:
            return
        from dvc.config_schema import RelPath

        shared, local = (self._config.read(level).get("remote", {}) for level in ("repo", "local"))
        for name, remote in shared.items():
            url = local.get(name, {}).get("url", ".")
            override = os.path.normpath(url)
            # Moving the checkout leaves an override of krepro's, which is relative, leading nowhere.
            is_ours = isinstance(url, RelPath) and Path(override).match("krepro/remote")
            is_stale = is_ours and not Path(override).parents[1].exists()
            is_wanted = os.path.normpath(remote.get("url", "")) == str(tracked)
            if is_wanted and (override == "." or is_stale):
                with self._config.edit("local") as settings:
                    settings["remote"].setdefault(name, {})["url"] = RelPath(str(real))
            elif not is_wanted and (override == str(real) or is_stale):
                with self._config.edit("local") as settings:
                    del settings["remote"][name]["url"]
                    if not settings["remote"][name]:
                        del settings["remote"][name]

    def is_on_a_server(self, of: Pointer) -> bool:
        if not self._has_dvc:
            return False
        remote = self.remote(self.remote_name(of))
        return remote is not None and remote.folder is None

    def lost_files(self, of: Pointer) -> list[str] | None:
        """The files that have no sound blob near. None if their listing has none either."""
        if not self._has_dvc:
            return []
        listing = self._near_listing(of, of.contents.md5)
        if not listing:
            return None
        return [file for file, md5 in listing.items() if self._near_blob(of, md5) is None]

    def can_pull(self, of: Pointer) -> bool:
        """Whether `dvc pull` stands a chance, as far as can be told with no network."""
        return self.is_on_a_server(of) or self.lost_files(of) == []

    def cache_is_damaged(self, of: Pointer, file: str) -> bool:
        """Then a pull would put the damage back, as DVC trusts its cache."""
        md5 = self._near_listing(of, of.contents.md5).get(file)
        cached = read_if_present(self.cache / blob_path(md5)) if md5 else None
        return cached is not None and pointer.md5(cached) != md5

    def can_check_out(self, of: Pointer) -> bool:
        """Whether the cache alone has all of a folder."""
        if not self._has_dvc:
            return False
        md5s = self._near_listing(of, of.contents.md5).values()
        return bool(md5s) and bool(self.has_all_cached([of.contents.md5, *md5s]))

    def has_all_cached(self, md5s: Iterable[str]) -> bool | None:
        """None where there is no DVC to say."""
        return all(map(self._is_cached, md5s)) if self._has_dvc else None

    def _is_cached(self, md5: str) -> bool:
        content = read_if_present(self.cache / blob_path(md5))
        return content is not None and pointer.md5(content) == md5.removesuffix(".dir")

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
        if not search:
            return
        for store in self._near_stores(of):
            for path in sorted(store.glob(f"{BLOBS}/??/*.dir")):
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
        if not self._has_dvc:
            return
        yield self.cache
        remote = self.remote(self.remote_name(of))
        if remote and remote.folder:
            yield remote.folder

    def add(self, folders: Iterable[str]) -> None:
        """`dvc add`, in this process: starting DVC takes longer than adding does."""
        root = self._required_root()
        paths = [str(self._workspace / folder) for folder in folders]
        with _environment(self._plain_environment()):
            from dvc.logger import set_loggers_level
            from dvc.repo import Repo

            try:
                with set_loggers_level(_SILENT), Repo(str(root), _wait_for_lock=True) as repository:
                    repository.add(paths, relink=False)
            except Exception as error:  # DVC's own, or those of git's and the system's
                cause = f": {error.__cause__}" if error.__cause__ else ""
                raise KreproError(f"`dvc add` failed:\n{error}{cause}") from None

    def push(self, pointers: Iterable[str]) -> None:
        lines: list[str] = []
        if self._run("dvc", ["push", "--", *pointers], lines.append, {}):
            raise KreproError("`dvc push` failed:\n" + "".join(lines).strip())

    def repro(
        self, module: str, on_line: Callable[[str], object], variables: Mapping[str, str]
    ) -> bool:
        """Run the stages of `dvc.yaml`, with a module that is DVC's command. Returns whether all passed."""
        return self._run(module, ["repro"], on_line, variables) == 0

    def _run(
        self,
        module: str,
        arguments: list[str],
        on_line: Callable[[str], object],
        variables: Mapping[str, str],
    ) -> int:
        """Run DVC in the workspace. It waits for another DVC command rather than failing."""
        require_dvc()
        self._required_root()
        with subprocess.Popen(
            [sys.executable, "-P", "-m", module, "--wait-for-lock", *arguments],
            cwd=self._workspace,
            env={**self._plain_environment(), "PYTHONUNBUFFERED": "1", **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            preexec_fn=_dying_with_this_process(),
        ) as process:
            for line in process.stdout or ():
                on_line(line)
        return process.returncode

    def _required_root(self) -> Path:
        if self.root is None:
            raise KreproError(f"{self._workspace} is in no DVC project; run `dvc init`")
        return self.root

    def _plain_environment(self) -> dict[str, str]:
        return plain_environment(self._workspace) | {"DVC_NO_ANALYTICS": "1"}


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    try:
        _set_environment(variables)
        yield
    finally:
        _set_environment(before)


def _set_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _dying_with_this_process() -> "functools.partial[None] | None":
    if sys.platform != "linux":
        return None
    from krepro.common.linux import die_with

    return functools.partial(die_with, os.getpid())
