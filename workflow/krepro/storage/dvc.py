"""Access the DVC project around a workspace: its settings, its cache, its remotes and commands.

DVC is imported only when it is needed. A light install has no DVC. Its checks still run, but they
know nothing about the cache and the remotes.

DVC's public interface is its command line and `dvc.api`. `push` and `repro` use the command line.
`dvc.api` can neither read the settings nor reach a blob by its MD5, and starting DVC takes longer
than an `add` does. So krepro relies on the following internals.

- `dvc.config`: `Config` with its `read` and `edit`, `ConfigError` and `RemoteNotFoundError`.
- `dvc.config_schema.RelPath`, which marks a path that the config stores as relative.
- `dvc.fs`: `get_cloud_fs` and `LocalFileSystem`, to resolve a remote's URL.
- `dvc.repo.Repo`: its `_wait_for_lock` option, `add` and `cloud.get_remote`.
- For `add_changes`: `dvc.repo.lock_repo`; a `Repo`'s `index`, `check_graph`, `dvcignore.find` and
  `scm_context`; an output's `fs_path`, `stage` and `ignore`; and its cache's `add_bytes`, `protect`
  and `oid_to_path`.
- `dvc.logger.set_loggers_level`, to silence `add`.
- A remote's `path` and `fs`: the methods that `RemoteFiles` calls, and the name of the error for a
  missing plugin.
- The modules in `_IMPORTED_BY_ADD`, which are only preloaded and may be absent.
- `dvc.cli.main`, `dvc.stage.run._run` and `StageCmdFailedError`, to run a stage without a shell.

No other module imports DVC. pyproject.toml caps DVC at the newest release that is tested, and
`make test-newest` tries any later one.
"""

import contextlib
import functools
import importlib.util
import os
import subprocess
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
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
_IMPORTED_BY_ADD = (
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

# It takes a stage's command, working folder and environment, and returns an exit code.
StageRunner = Callable[[str, str, dict[str, str]], int]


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


def import_dvc() -> None:
    """Import DVC ahead of `DvcProject.add`, which would otherwise spend most of its time on it."""
    for name in _IMPORTED_BY_ADD:
        with contextlib.suppress(ImportError):  # Another version of DVC may not use this module.
            importlib.import_module(name)


def run_command_line(argv: list[str], commands: Collection[str], run_stage: StageRunner) -> int:
    """Run DVC's command line in this process, and hand the given stage commands to `run_stage`."""
    from dvc.cli import main
    from dvc.stage import run
    from dvc.stage.exceptions import StageCmdFailedError

    run_in_a_shell = run._run

    def run_command(executable: str, command: str, /, **options: Any) -> None:
        if command not in commands:
            run_in_a_shell(executable, command, **options)
            return
        exit_code = run_stage(command, options["cwd"], options["env"])
        if exit_code:
            raise StageCmdFailedError(command, exit_code)

    run._run = run_command
    code: int = main(argv)
    return code


@dataclass(frozen=True)
class RemoteSettings:
    """The settings of a remote that krepro needs."""

    folder: Path | None  # None for a remote that is reached over a network
    keeps_versions: bool  # the remote stores files under their own names, and not by content
    protocol: str | None = None  # such as `s3`; None if DVC's plugin for it is missing
    asks_for_password: bool = False


@dataclass(frozen=True)
class FolderChange:
    """A new version of a tracked folder, most of whose files DVC's cache holds already."""

    files: Collection[str]
    uncached: Mapping[str, str]  # the MD5 of each file that the cache lacks
    listing: bytes


class DvcProject:
    """A snapshot of a DVC project's settings, with access to its local stores and commands.

    The local stores are the cache and a remote that is a folder, since neither needs a network.
    Only DVC can say where they are. Without DVC there are no local stores, and no file is known to
    be lost.
    """

    def __init__(self, workspace_root: Path) -> None:
        self._workspace = workspace_root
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

    def add(self, folders: Iterable[str]) -> None:
        """Do what `dvc add` does, in this process, since starting DVC takes longer than adding."""
        with self._open_for_adding() as repository:
            repository.add([str(self._workspace / folder) for folder in folders], relink=False)

    def add_changes(self, changes: Mapping[str, FolderChange]) -> list[str]:
        """Add only the new files of folders whose new pointers are in place, by the folder's path.

        `dvc add` would look up every file's hash, and then every blob. Return the folders that
        still need `add`, because DVC sees other files in them than the change says.
        """
        with self._open_for_adding() as repository:
            from dvc.repo import lock_repo

            with lock_repo(repository), repository.scm_context(quiet=True):
                repository.check_graph(stages=repository.index.stages)
                outputs = {output.fs_path: output for output in repository.index.outs}
                remaining = []
                for folder, change in changes.items():
                    output = outputs.get(str(self._workspace / folder))
                    if output is None or not _add_change(repository, output, change):
                        remaining.append(folder)
                return remaining

    @contextlib.contextmanager
    def _open_for_adding(self) -> Iterator[Any]:
        """Open the project as a silent `Repo`, and report any error as a failure of `dvc add`."""
        root = self._required_root()
        with _replaced_environment(self._plain_environment()):
            from dvc.logger import set_loggers_level
            from dvc.repo import Repo

            try:
                with set_loggers_level(_SILENT), Repo(str(root), _wait_for_lock=True) as repository:
                    yield repository
            except Exception as error:  # It may come from DVC, from git or from the system.
                cause = f": {error.__cause__}" if error.__cause__ else ""
                raise KreproError(f"`dvc add` failed:\n{error}{cause}") from None

    def push(self, pointers: Iterable[str]) -> None:
        """Run `dvc push` for these pointers. Raises KreproError if it fails."""
        lines: list[str] = []
        if self._run("dvc", ["push", "--", *pointers], lines.append, {}):
            raise KreproError("`dvc push` failed:\n" + "".join(lines).strip())

    def repro(
        self, module: str, on_line: Callable[[str], object], variables: Mapping[str, str]
    ) -> bool:
        """Run the stages of `dvc.yaml`, and return whether all of them passed.

        `module` is the Python module that acts as DVC's command. `on_line` gets each line of
        output.
        """
        return self._run(module, ["repro"], on_line, variables) == 0

    def _run(
        self,
        module: str,
        arguments: list[str],
        on_line: Callable[[str], object],
        variables: Mapping[str, str],
    ) -> int:
        """Run DVC in the workspace and return its exit code. It waits for other DVC commands."""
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
            preexec_fn=_die_with_parent_hook(),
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


def _add_change(repository: Any, output: Any, change: FolderChange) -> bool:
    """Store a folder's new files and listing, and return False if DVC sees other files there."""
    folder = output.fs_path
    seen = {path[len(folder) + 1 :] for path in repository.dvcignore.find(repository.fs, folder)}
    if seen != set(change.files):
        return False
    output.ignore()  # This refuses a folder that git tracks, and otherwise has git ignore it.
    repository.scm_context.track_file(output.stage.relpath)  # for `core.autostage`

    cache = output.cache
    for file, md5 in change.uncached.items():
        content = read_if_present(f"{folder}/{file}")
        if content is None or pointer.md5(content) != md5:
            return False
        _add_blob(cache, md5, content)
    _add_blob(cache, f"{pointer.md5(change.listing)}.dir", change.listing)
    return True


def _add_blob(cache: Any, md5: str, content: bytes) -> None:
    if read_if_present(cache.oid_to_path(md5)) != content:
        cache.add_bytes(md5, content)
        cache.protect(cache.oid_to_path(md5))


def _read_intact_blob(store: Path, md5: str) -> bytes | None:
    """Return a blob from a cache or a folder remote, or None if it is missing or damaged."""
    content = read_if_present(store / blob_path(md5))
    if content is None or pointer.md5(content) != md5.removesuffix(".dir"):
        return None
    return content


@contextlib.contextmanager
def _replaced_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Replace this process's whole environment for the length of a `with` block."""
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


def _die_with_parent_hook() -> "functools.partial[None] | None":
    """Return a `preexec_fn` that makes a child end with this process, or None off Linux."""
    if sys.platform != "linux":
        return None
    from krepro.common.linux import die_with

    return functools.partial(die_with, os.getpid())
