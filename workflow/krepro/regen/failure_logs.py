"""Manage the files that a failed regeneration leaves under `build/` until the failure is fixed.

They are the log of each failed object and, with `--keep-going`, the objects that did build in each
folder that could not be recorded.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

from krepro.model.folder import Folder
from krepro.storage.files import write_tree

_PARTIAL = "build/partial"
_LOGS = "build/logs"


def object_log_path(label: str) -> str:
    """Return the path of an object's log file, relative to the workspace."""
    return f"{_LOGS}/{label}.log"


def write_partial_folder(root: Path, folder: Folder, objects: Mapping[str, bytes]) -> str:
    """Write the objects that did build in a failed folder, and return the path that holds them."""
    _remove_partial_folder(root, folder)
    write_tree(root / _PARTIAL / folder.path, objects)
    return f"{_PARTIAL}/{folder.path}"


def remove_object_logs(root: Path, labels: Iterable[str]) -> None:
    """Remove the log files of the objects with these labels."""
    for label in labels:
        (root / object_log_path(label)).unlink(missing_ok=True)


def clean_up_folders(root: Path, folders: Iterable[Folder]) -> None:
    """Remove the compile logs and the partial objects of folders that no longer fail.

    Removing each object's log after its compile is not enough: a row that was fixed may need no
    compile, and a row that was removed gets none.
    """
    for folder in folders:
        _remove_partial_folder(root, folder)
        for log in (root / _LOGS / folder.path).glob("*.log"):
            with log.open("rb") as file:
                is_compile_log = file.readline().startswith(b"object: ")
            if is_compile_log:
                log.unlink(missing_ok=True)


def _remove_partial_folder(root: Path, folder: Folder) -> None:
    for file in (root / _PARTIAL / folder.path).glob("*.hsaco"):
        file.unlink(missing_ok=True)
