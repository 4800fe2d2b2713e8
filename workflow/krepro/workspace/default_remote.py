"""The remote that a workspace has until it is given a shared one. It lies among git's own data."""

import contextlib
import os
import re
from pathlib import Path

from krepro.storage.dvc import DvcProject
from krepro.storage.files import list_files, move, read_if_present, remove, write_atomically
from krepro.storage.git import data_folder, repository_of
from krepro.workspace.quarantine import move_the_first_quarantine

_FROM_THE_TOP = ".git/krepro/remote"
_FIRST_PLACE = ".dvc-remote"  # where krepro 0.1.0 kept it
_URL_LINE = re.compile(rb'^(\s*url\s*=\s*"?)([^"\r\n]*?)("?\s*)$', re.MULTILINE)


def folder_of(root: Path) -> Path | None:
    data = data_folder(root)
    return data / "remote" if data else None


def url_in(dvc_folder: Path, top: Path) -> str:
    """Return its URL for the `config` of a DVC project, in the checkout whose top is given."""
    return Path(os.path.relpath(top / _FROM_THE_TOP, dvc_folder)).as_posix()


def move_out_of_the_checkout(root: Path, *, is_about_to_push: bool = False) -> None:
    """Put the local remote and the displaced files where `git clean -x` does not delete them."""
    move_the_first_quarantine(root)
    top, new = repository_of(root), folder_of(root)
    dvc = DvcProject(root)
    if top is None or new is None or dvc.root is None:
        return
    old = root / _FIRST_PLACE
    has_moved = _move_content(old, new)
    if (has_moved or is_about_to_push) and not old.is_symlink():
        for config in (dvc.root / ".dvc/config", dvc.root / ".dvc/config.local"):
            _replace_url(config, old, url_in(config.parent, top))
    keep_reachable(root)


def keep_reachable(root: Path) -> None:
    """Make the ignored files through which DVC finds the remote, where its `config` does not lead there."""
    top, new, dvc = repository_of(root), folder_of(root), DvcProject(root)
    if top is None or new is None or dvc.root is None:
        return
    configs = (read_if_present(dvc.root / ".dvc" / name) for name in ("config", "config.local"))
    settings = b"".join(filter(None, configs))
    with contextlib.suppress(OSError):  # a checkout may be read-only
        # A submodule or a second working tree has git's data elsewhere.
        if (top / ".git").is_file() and b"krepro/remote" in settings:
            dvc.redirect_locally(top / _FROM_THE_TOP, new)
        for folder in new.iterdir() if _FIRST_PLACE.encode() in settings else ():
            link = root / _FIRST_PLACE / folder.name
            if not os.path.lexists(link):
                link.parent.mkdir(exist_ok=True)
                link.symlink_to(os.path.relpath(folder, link.parent))


def _move_content(old: Path, new: Path) -> bool:
    """Leave links behind, for the `config` of older commits and for other clones."""
    entries = [] if old.is_symlink() or not old.is_dir() else list(old.iterdir())
    folders = [entry for entry in entries if entry.is_dir() and not entry.is_symlink()]
    for folder in folders:
        for name, file in list_files(folder).items():
            move(Path(file.path), new / folder.name / name)
        (new / folder.name).mkdir(parents=True, exist_ok=True)
        remove(folder)
        folder.symlink_to(os.path.relpath(new / folder.name, old))
    return bool(folders)


def _replace_url(config: Path, old: Path, url: str) -> None:
    def replaced(line: re.Match[bytes]) -> bytes:
        is_the_old = os.path.normpath(config.parent / os.fsdecode(line[2])) == str(old)
        return line[1] + url.encode() + line[3] if is_the_old else line[0]

    content = read_if_present(config) or b""
    if (changed := _URL_LINE.sub(replaced, content)) != content:
        write_atomically(config, changed)
