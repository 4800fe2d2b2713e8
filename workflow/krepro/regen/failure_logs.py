"""What a failed regeneration leaves under `build/`, for as long as the failure lasts."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from krepro.model.folder import Folder
from krepro.storage.files import write_tree

PARTIAL = "build/partial"  # the good objects of folders that could not be recorded
_LOGS = "build/logs"


def log_of(label: str) -> str:
    return f"{_LOGS}/{label}.log"


def set_aside(root: Path, folder: Folder, objects: Mapping[str, bytes]) -> str:
    """Returns where they are."""
    _remove_partial(root, folder)
    write_tree(root / PARTIAL / folder.path, objects)
    return f"{PARTIAL}/{folder.path}"


def forget_objects(root: Path, labels: Iterable[str]) -> None:
    for label in labels:
        (root / log_of(label)).unlink(missing_ok=True)


def forget_folders(root: Path, folders: Iterable[Folder]) -> None:
    """A row that was put right may need no compile, and one that was removed gets none."""
    for folder in folders:
        _remove_partial(root, folder)
        for log in (root / _LOGS / folder.path).glob("*.log"):
            with log.open("rb") as file:
                is_of_a_compile = file.readline().startswith(b"object: ")
            if is_of_a_compile:
                log.unlink(missing_ok=True)


def _remove_partial(root: Path, folder: Folder) -> None:
    for file in (root / PARTIAL / folder.path).glob("*.hsaco"):
        file.unlink(missing_ok=True)
