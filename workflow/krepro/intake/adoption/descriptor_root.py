"""Read one of upstream's descriptor roots, and work out which files belong to each op."""

import functools
import itertools
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from krepro.common.inputs import parents
from krepro.errors import FormatError, KreproError
from krepro.formats.amdgpu import TARGETS
from krepro.formats.descriptor_links import Descriptor, link, links_of, model_of, reached_from
from krepro.formats.descriptor_rules import kind_of
from krepro.model.authored import read_descriptor
from krepro.producers import PRODUCERS_BY_FOLDER
from krepro.storage.source_tree import list_tree, read_source_file

_GIT_OR_DVC_FILE = re.compile(r"(^|/)\.(git|dvc)")


@dataclass(frozen=True)
class FoundOp:
    """An op in a descriptor root: a folder with one or more packs. Paths are relative to the root."""

    folder: str
    own: list[str]  # the files in its folder
    borrowed: list[str]  # the descriptors and models outside its folder that it needs


class DescriptorRoot:
    """The part of a descriptor root that lies in one directory.

    `top` is the root itself, and all paths are relative to it. Descriptors elsewhere in the root
    are read only to resolve the links between ops.
    """

    def __init__(self, directory: Path, stated_root: Path | None) -> None:
        self._directory = directory
        self.unreadable: dict[str, str] = {}  # the error of each unreadable descriptor, by path
        names = list_tree(directory)
        visible = [name for name in names if not _is_hidden(name)]
        is_one_op = _is_op_folder(visible)
        known_top = stated_root or _find_root_above_family(directory)
        self._is_top_guessed = known_top is None
        if known_top:
            self.top = known_top
        elif is_one_op:
            self.top = directory.parent
        else:
            self.top = directory
        if not directory.is_relative_to(self.top):
            raise KreproError(f"--root: {self.top} does not hold {directory}")
        if is_one_op and self.top == directory:
            raise KreproError(f"--root: {directory} is an op's own folder; name a folder above it")

        self._prefix = "".join(f"{part}/" for part in directory.relative_to(self.top).parts)
        self.files = [self._prefix + name for name in visible]
        self.hidden = [
            self._prefix + name
            for name in names
            if _is_hidden(name) and not _GIT_OR_DVC_FILE.search(name)
        ]
        self._descriptors = self._parse_descriptors(self.files)

    def read(self, path: str) -> bytes:
        """Return a file's content, and raise FormatError if the file cannot be adopted."""
        return read_source_file(path, self.top / path)

    def find_ops(self) -> list[FoundOp]:
        """Return the directory's ops. If op folders are nested, a file belongs to the innermost."""
        packs = [path for path in self.files if kind_of(path) == "kdp"]
        folders = {self._find_op_folder(pack) for pack in packs}
        innermost_first = sorted(folders, key=len, reverse=True)
        own: dict[str, list[str]] = {folder: [] for folder in sorted(folders)}
        for path in self.files:
            for folder in innermost_first:
                if path.startswith(f"{folder}/"):
                    own[folder].append(path)
                    break
        return [FoundOp(folder, files, self._find_borrowed(files)) for folder, files in own.items()]

    def find_dependents(self, found: FoundOp) -> dict[str, str]:
        """Map each descriptor of an op that is needed outside the op to a descriptor that needs it."""
        own_paths = {}
        for path in found.own:
            if path in self._descriptors:
                own_paths[self._descriptors[path].link] = path
        prefix = f"{found.folder}/"
        others = [other for other in self._all_descriptors if not other.path.startswith(prefix)]
        defined_elsewhere = {other.link for other in others}
        dependents = {}
        for other in others:
            for needed in links_of(other):
                if needed in own_paths and needed not in defined_elsewhere:
                    dependents[own_paths[needed]] = other.path
        return dependents

    def _parse_descriptors(self, paths: list[str]) -> dict[str, Descriptor]:
        """Return the descriptors among these files, by path, and note errors in `unreadable`."""
        descriptors = {}
        for path in filter(kind_of, paths):
            try:
                if descriptor := read_descriptor(path, self.read(path)):
                    descriptors[path] = descriptor
            except FormatError as error:
                self.unreadable[path] = str(error)
        return descriptors

    def _find_op_folder(self, pack: str) -> str:
        """Return the folder of the op that a pack belongs to.

        That is the nearest folder above the pack that holds the pack's engine. Failing that, it is
        the pack's own folder, or that folder's parent if the folder is named after a target.
        """
        pack_descriptor = self._descriptors.get(pack)
        wanted = link("ued", pack_descriptor.body["engine"]) if pack_descriptor else None
        engine_folders = set()
        for path in self.files:
            if kind_of(path) != "ued":
                continue
            # If the pack or the engine is unreadable, the two may belong together.
            engine = self._descriptors.get(path)
            if wanted is None or engine is None or engine.link == wanted:
                engine_folders.add(posixpath.dirname(path))
        for folder in parents(pack):
            if folder in engine_folders:
                return folder
        pack_folder = posixpath.dirname(pack)
        parent, name = posixpath.split(pack_folder)
        return parent if name in TARGETS and parent else pack_folder

    def _find_borrowed(self, own: list[str]) -> list[str]:
        """Return the descriptors and models that an op needs besides its own files."""
        descriptors = [self._descriptors[path] for path in own if path in self._descriptors]
        index = {descriptor.link: descriptor for descriptor in descriptors}
        links = itertools.chain.from_iterable(map(links_of, descriptors))
        needed = list(descriptors)
        if not index.keys() >= set(links):
            index = {descriptor.link: descriptor for descriptor in self._all_descriptors} | index
            for descriptor in descriptors:
                needed += reached_from(descriptor, index)
        paths = set()
        for descriptor in needed:
            paths.add(descriptor.path)
            model = model_of(descriptor)
            if model and not model.startswith("..") and (self.top / model).exists():
                paths.add(model)
        return sorted(paths.difference(own))

    @functools.cached_property
    def _all_descriptors(self) -> list[Descriptor]:
        """The descriptors of the whole root, or only the directory's if the root was guessed.

        A guessed root may be any folder at all, so it is not searched.
        """
        descriptors = dict(self._descriptors)
        if not self._is_top_guessed and self.top != self._directory:
            outside = [
                path
                for path in list_tree(self.top)
                if not (path.startswith(self._prefix) or _is_hidden(path))
            ]
            descriptors |= self._parse_descriptors(outside)
        return list(descriptors.values())


def _is_hidden(path: str) -> bool:
    """Return whether any part of a path starts with a dot. Upstream's packer skips such files."""
    return "/." in f"/{path}"


def _find_root_above_family(directory: Path) -> Path | None:
    """Return the root if the directory or its parent is a family's folder, such as `FlyDSL`."""
    for folder in (directory, directory.parent):
        if folder.name in PRODUCERS_BY_FOLDER:
            return folder.parent
    return None


def _is_op_folder(paths: list[str]) -> bool:
    """Return whether a directory with these files is a single op's folder.

    It is if an engine or a pack lies directly in it, or a pack lies in a target's folder there.
    """
    for path in paths:
        folder, kind = posixpath.dirname(path), kind_of(path)
        if kind == "ued" and not folder:
            return True
        if kind == "kdp" and (not folder or folder in TARGETS):
            return True
    return False
