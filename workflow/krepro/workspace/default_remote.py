"""Locate the default remote, which a workspace uses until it is given a shared remote.

The default remote is a folder inside git's own directory, where `git clean -x` does not delete it.
"""

import contextlib
import os
from pathlib import Path

from krepro.storage.dvc.project import DvcProject
from krepro.storage.files import read_if_present
from krepro.storage.git import data_folder, find_repository_root

_PATH_IN_CHECKOUT = ".git/krepro/remote"


def remote_folder(root: Path) -> Path | None:
    """Return the folder of a workspace's default remote, or None outside a git repository."""
    data = data_folder(root)
    return data / "remote" if data else None


def is_default(root: Path, folder: Path) -> bool:
    """Return whether a remote's folder is the default one, which no other clone has."""
    return folder.resolve() == remote_folder(root)


def relative_url(dvc_folder: Path, checkout: Path) -> str:
    """Return the default remote's URL as the config in `dvc_folder` must spell it."""
    return Path(os.path.relpath(checkout / _PATH_IN_CHECKOUT, dvc_folder)).as_posix()


def list_dvc_configs(root: Path) -> list[Path]:
    """Return the paths of DVC's shared and local config, or no paths outside a DVC project."""
    dvc_root = DvcProject(root).root
    if dvc_root is None:
        return []
    return [dvc_root / ".dvc/config", dvc_root / ".dvc/config.local"]


def dvc_config_mentions(root: Path, text: str) -> bool:
    """Return whether DVC's shared or local config contains a text, without importing DVC."""
    configs = [read_if_present(path) or b"" for path in list_dvc_configs(root)]
    return any(text.encode() in config for config in configs)


def write_local_url(root: Path) -> None:
    """Update `.dvc/config.local` so that a submodule or a linked worktree finds the default remote.

    In such a checkout `.git` is a file, so the URL in the shared config leads nowhere. The override
    is removed again once the shared config names another remote. Git ignores the file.
    """
    checkout, remote = find_repository_root(root), remote_folder(root)
    if checkout is None or remote is None:
        return
    if (checkout / ".git").is_file() and dvc_config_mentions(root, "krepro/remote"):
        with contextlib.suppress(OSError):  # The checkout may be read-only.
            DvcProject(root).redirect_locally(checkout / _PATH_IN_CHECKOUT, remote)
