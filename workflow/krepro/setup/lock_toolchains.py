"""Rewrite toolchains' requirements, each from the `.in` file beside it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from krepro.errors import KreproError
from krepro.model.workspace import Workspace
from krepro.storage.files import read_if_present, write_atomically
from krepro.toolchain import requirements
from krepro.toolchain.resolve import locked
from krepro.toolchain.setup import requirement_files


@dataclass(frozen=True)
class Locked:
    """One file of requirements."""

    path: str
    has_changed: bool
    packages: dict[str, str]  # each one's version


def lock(workspace: Workspace, files: Sequence[Path]) -> Iterator[Locked]:
    """`files` are either kind. By default they are all that the workspace names."""
    named = {
        path.with_suffix(""): path
        for path in map(workspace.root.joinpath, requirement_files(workspace))
    }
    outputs = [
        named.get(path.with_suffix(""), path.with_suffix(".lock")) if path.suffix == ".in" else path
        for path in files
    ]
    for output in outputs or named.values():
        if output.is_dir():
            raise KreproError(f"{output}: is a folder; name a `.in` file")
        wanted = output.with_suffix(".in")
        path, shown = (os.path.relpath(each, workspace.root) for each in (output, wanted))
        if not wanted.is_file():
            raise KreproError(f"{shown}: does not exist; list the packages for {path} there")
        content = locked(wanted, output, shown)
        versions = requirements.versions_in(content.decode(), shown)
        has_changed = content != read_if_present(output)
        if has_changed:
            write_atomically(output, content)
        yield Locked(path, has_changed, versions)
