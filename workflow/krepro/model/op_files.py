"""Reads the files that an `op.yaml` refers to, such as its source, tables and descriptors."""

import posixpath
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from krepro.formats.yaml_text import Node
from krepro.model import tuning_file
from krepro.model.old_formats import old_text_as_utf8
from krepro.model.tuning_file import Tuning

ReadFile = Callable[[Node], tuple[str, bytes]]  # the signature of `OpFiles.read`


class FileSource(Protocol):
    """A workspace's files, in the working tree or at a commit."""

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""

    def files_in(self, folder: str) -> list[str]:
        """Return the paths of all files below a folder, relative to that folder."""


class OpFiles:
    """A reader of one op's files, which collects the path of each file that it reads.

    Each `node` is a value in op.yaml that holds a path relative to the op's folder.
    """

    def __init__(
        self, op_path: str, targets: tuple[str, ...], source: FileSource, *, is_old: bool
    ) -> None:
        self._is_old = is_old
        self._op_path = op_path
        self._targets = targets
        self._target_folders = tuple(f"{op_path}/{target}/" for target in targets)
        self._source = source
        self.paths: list[str] = []

    def read(self, node: Node) -> tuple[str, bytes]:
        """Return a file's path in the workspace, and its content.

        Raise FormatError if the file is missing or lies in a target's folder.
        """
        path = posixpath.normpath(f"{self._op_path}/{node.value}")
        content = self._source.read(path)
        if content is None:
            raise node.error(
                f"{path} does not exist, or is not a file; paths start at the op's folder"
            )
        if path.startswith(self._target_folders):
            raise node.error(
                f"{path} lies in a target's folder, which holds only what krepro writes; move it out"
            )
        self.paths.append(path)
        return path, content

    def read_text(self, node: Node) -> tuple[str, bytes]:
        """Read a file as `read` does, but convert the text of an old commit to UTF-8."""
        path, content = self.read(node)
        if self._is_old:
            content = old_text_as_utf8(content)
        return path, content

    def read_folder(self, node: Node) -> tuple[str, dict[str, bytes]]:
        """Return a folder's path in the workspace, and the content of each file below it.

        Hidden files are skipped, as upstream's packer skips them.
        """
        folder = posixpath.normpath(f"{self._op_path}/{node.value}")
        files = {}
        for name in self._source.files_in(folder):
            is_hidden = "/." in f"/{name}"
            if not is_hidden:
                _, files[name] = self.read(replace(node, value=f"{node.value}/{name}"))
        return folder, files

    def read_tunings(self) -> dict[str, Tuning]:
        """Return the tuning of each target that has a tuning file."""
        tunings = {}
        for target in self._targets:
            path = f"{self._op_path}/{target}{tuning_file.SUFFIX}"
            content = self._source.read(path)
            if content is not None:
                tunings[target] = tuning_file.read(content, path)
                self.paths.append(path)
        return tunings
