"""Move the two folders that krepro 0.1.0 kept in the checkout, where `git clean -x` deletes them.

`.dvc-remote` becomes the default remote, and `build/displaced` becomes the quarantine. Both move
into git's own directory. Old commits still name `.dvc-remote` in their DVC config, so symbolic
links there lead to the new location.
"""

import contextlib
import os
import re
from pathlib import Path

from krepro.storage.files import (
    list_files,
    move,
    read_if_present,
    remove,
    remove_empty_folders,
    write_atomically,
)
from krepro.storage.git import find_repository_root
from krepro.workspace import default_remote
from krepro.workspace.quarantine import move_to_quarantine, quarantine_folder

_OLD_REMOTE = ".dvc-remote"
_OLD_QUARANTINE = "build/displaced"
_URL_LINE = re.compile(rb'^(\s*url\s*=\s*"?)([^"\r\n]*?)("?\s*)$', re.MULTILINE)


def move_out_of_the_checkout(root: Path, *, is_about_to_push: bool = False) -> None:
    """Move the old quarantine and the old remote, and make sure that DVC finds the remote.

    DVC's config is rewritten if any data moved. With `is_about_to_push` it is rewritten even if
    none did, so that the push does not create the old remote again.
    """
    _move_old_quarantine(root)
    _move_old_remote(root, is_about_to_push=is_about_to_push)
    default_remote.write_local_url(root)
    create_remote_links(root)


def create_remote_links(root: Path) -> None:
    """Create links from `.dvc-remote` to the default remote, if DVC's config names the old folder.

    That is the case at an old commit, where `git clean -x` may have deleted the earlier links.
    """
    remote = default_remote.remote_folder(root)
    if remote is None or not default_remote.dvc_config_mentions(root, _OLD_REMOTE):
        return
    # The checkout may be read-only, and the default remote may not exist yet.
    with contextlib.suppress(OSError):
        for folder in remote.iterdir():
            link = root / _OLD_REMOTE / folder.name
            if not os.path.lexists(link):
                link.parent.mkdir(exist_ok=True)
                link.symlink_to(os.path.relpath(folder, link.parent))


def _move_old_quarantine(root: Path) -> None:
    old = root / _OLD_QUARANTINE
    # Outside a git repository, the old folder is still the quarantine.
    if old.is_dir() and not old.is_symlink() and quarantine_folder(root) != old:
        for name, entry in list_files(old).items():
            move_to_quarantine(root, Path(entry.path), name)
        remove_empty_folders(old)


def _move_old_remote(root: Path, *, is_about_to_push: bool) -> None:
    """Move the old remote's data and update its URL, unless `.dvc-remote` is itself a link."""
    checkout, new = find_repository_root(root), default_remote.remote_folder(root)
    configs = default_remote.list_dvc_configs(root)
    old = root / _OLD_REMOTE
    if checkout is None or new is None or not configs or old.is_symlink():
        return
    has_moved = _move_subfolders(old, new)
    if has_moved or is_about_to_push:
        for config in configs:
            _replace_url(config, old, default_remote.relative_url(config.parent, checkout))


def _move_subfolders(old: Path, new: Path) -> bool:
    """Move the subfolders of `old` into `new`, and return whether there were any.

    Each subfolder is replaced by a link, for the config of older commits and for other clones.
    """
    if not old.is_dir():
        return False
    folders = [entry for entry in old.iterdir() if entry.is_dir() and not entry.is_symlink()]
    for folder in folders:
        destination = new / folder.name
        for name, file in list_files(folder).items():
            move(Path(file.path), destination / name)
        destination.mkdir(parents=True, exist_ok=True)
        remove(folder)
        folder.symlink_to(os.path.relpath(destination, old))
    return bool(folders)


def _replace_url(config: Path, old: Path, new_url: str) -> None:
    """Replace each URL in a DVC config that leads to `old`, and leave all other text as it is."""

    def replace_line(line: re.Match[bytes]) -> bytes:
        before, url, after = line.groups()
        if os.path.normpath(config.parent / os.fsdecode(url)) == str(old):
            return before + new_url.encode() + after
        return line[0]

    content = read_if_present(config) or b""
    updated = _URL_LINE.sub(replace_line, content)
    if updated != content:
        write_atomically(config, updated)
