"""Resolve each toolchain's `.in` file into the hashed requirements file beside it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from krepro.errors import KreproError
from krepro.model.workspace import Workspace
from krepro.storage.files import write_if_changed
from krepro.toolchain import requirements
from krepro.toolchain.resolve import resolve_requirements
from krepro.toolchain.setup import requirement_files


@dataclass(frozen=True)
class Locked:
    """A requirements file that was resolved. The field names are keys of the JSON output."""

    path: str
    has_changed: bool
    packages: dict[str, str]  # each package's version


def lock(workspace: Workspace, files: Sequence[Path]) -> Iterator[Locked]:
    """Resolve and rewrite requirements files, and yield the result for each.

    `files` may name requirements files or their `.in` files. If it is empty, every requirements
    file that the workspace names is resolved.
    """
    for output in _list_outputs(workspace, files):
        if output.is_dir():
            raise KreproError(f"{output}: is a folder; name a `.in` file")
        source = output.with_suffix(".in")
        output_name = os.path.relpath(output, workspace.root)
        source_name = os.path.relpath(source, workspace.root)
        if not source.is_file():
            raise KreproError(
                f"{source_name}: does not exist; list the packages for {output_name} there"
            )
        content = resolve_requirements(source, output, source_name)
        versions = requirements.versions_in(content.decode(), source_name)
        has_changed = write_if_changed(output, content)
        yield Locked(output_name, has_changed, versions)


def _list_outputs(workspace: Workspace, files: Sequence[Path]) -> list[Path]:
    """Return the requirements files to write.

    A `.in` file stands for the workspace's requirements file with the same stem, or else for a
    `.lock` file beside it.
    """
    known = [workspace.root / name for name in requirement_files(workspace)]
    known_by_stem = {path.parent.resolve() / path.stem: path for path in known}
    if not files:
        return list(known_by_stem.values())
    outputs = []
    for path in files:
        if path.suffix == ".in":
            outputs.append(known_by_stem.get(path.with_suffix(""), path.with_suffix(".lock")))
        else:
            outputs.append(path)
    return outputs
