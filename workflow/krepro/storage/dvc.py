"""The DVC project around a workspace. Its settings and cache are read without importing DVC."""

import configparser
import functools
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from krepro.errors import FormatError, KreproError
from krepro.formats import pointer
from krepro.formats.pointer import Pointer
from krepro.formats.text import decode
from krepro.storage.files import read_if_present


def blob_path(md5: str) -> str:
    """Where a cache or a remote keeps a file or a listing."""
    return f"files/md5/{md5[:2]}/{md5[2:]}"


class DvcProject:
    def __init__(self, workspace_root: Path) -> None:
        self._workspace = workspace_root
        folders = (workspace_root, *workspace_root.parents)
        self.root = next((folder for folder in folders if (folder / ".dvc").is_dir()), None)

    @functools.cached_property
    def _settings(self) -> dict[tuple[str, str], tuple[str, Path]]:
        """By section and key: the value, and the folder that a relative path starts from."""
        home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "dvc")
        files = [
            Path(os.environ.get("DVC_SYSTEM_CONFIG_DIR", "/etc/xdg/dvc"), "config"),
            Path(os.environ.get("DVC_GLOBAL_CONFIG_DIR", home), "config"),
            *(
                (self.root / ".dvc" / name for name in ("config", "config.local"))
                if self.root
                else ()
            ),
        ]
        settings = {}
        for file in files:
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            lines = decode(read_if_present(file) or b"").split("\n")
            try:
                parser.read_file(map(str.strip, lines))
            except configparser.Error:
                raise KreproError(
                    f"{file}: is not a DVC configuration; repair it by hand"
                ) from None
            for section in parser.sections():
                for key, value in parser[section].items():
                    settings[section.strip("'"), key] = (value.strip("'\""), file.parent)
        return settings

    def _folder_setting(self, section: str, key: str) -> Path | None:
        value, base = self._settings.get((section, key), ("", Path()))
        if not value or "://" in value:
            return None
        return Path(os.path.normpath(base / os.path.expanduser(value)))

    @property
    def cache(self) -> Path:
        return self._folder_setting("cache", "dir") or (self.root or self._workspace) / ".dvc/cache"

    def remote_name(self, of: Pointer) -> str:
        return of.remote or self._settings.get(("core", "remote"), (pointer.DEFAULT_REMOTE,))[0]

    def has_remote(self, name: str) -> bool:
        return (f'remote "{name}"', "url") in self._settings

    def remote_folder(self, name: str) -> Path | None:
        """None unless the remote is a plain folder."""
        return self._folder_setting(f'remote "{name}"', "url")

    def can_pull(self, of: Pointer) -> bool:
        """Whether `dvc pull` stands a chance, as far as can be told with no network."""
        name = self.remote_name(of)
        is_on_a_server = self.has_remote(name) and self.remote_folder(name) is None
        return is_on_a_server or self._near_blob(of, of.contents.md5) is not None

    def cache_is_damaged(self, of: Pointer, file: str) -> bool:
        """Then a pull would put the damage back, as DVC trusts its cache."""
        md5 = self._near_listing(of).get(file)
        cached = read_if_present(self.cache / blob_path(md5)) if md5 else None
        return cached is not None and pointer.md5(cached) != md5

    def near_file(self, of: Pointer, file: str) -> bytes | None:
        """A file of a tracked folder, from the local cache or a folder remote."""
        md5 = self._near_listing(of).get(file)
        return None if md5 is None else self._near_blob(of, md5)

    def _near_listing(self, of: Pointer) -> dict[str, str]:
        try:
            return pointer.read_listing(self._near_blob(of, of.contents.md5) or b"[]")
        except FormatError:
            return {}

    def _near_blob(self, of: Pointer, md5: str) -> bytes | None:
        for store in self._near_stores(of):
            content = read_if_present(store / blob_path(md5))
            if content is not None and pointer.md5(content) == md5.removesuffix(".dir"):
                return content
        return None

    def _near_stores(self, of: Pointer) -> Iterator[Path]:
        yield self.cache
        if remote := self.remote_folder(self.remote_name(of)):
            yield remote

    def run(self, *arguments: str, quiet: bool = True) -> None:
        """Run DVC in the workspace. It waits for another DVC command rather than failing."""
        if self.root is None:
            raise KreproError(f"{self._workspace} is in no DVC project; run `dvc init`")
        done = subprocess.run(
            [sys.executable, "-P", "-m", "dvc", "--wait-for-lock", *arguments],
            cwd=self._workspace,
            env=os.environ | {"DVC_NO_ANALYTICS": "1"},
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
    from krepro.worker.isolation import die_with

    return functools.partial(die_with, os.getpid())
