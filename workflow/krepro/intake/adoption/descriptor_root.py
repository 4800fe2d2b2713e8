"""Read a descriptor root of upstream's, and tell which of its files make up each op."""

import functools
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from krepro.common.inputs import parents
from krepro.errors import FormatError, KreproError
from krepro.formats.amdgpu import TARGETS
from krepro.formats.descriptor_links import Descriptor, link, links_of, model_of, reached_from
from krepro.formats.descriptor_rules import kind_of
from krepro.intake.source_tree import content_of, files_in
from krepro.model.authored import descriptor_in
from krepro.producers import FAMILIES

_OF_GIT_OR_DVC = re.compile(r"(^|/)\.(git|dvc)")


@dataclass(frozen=True)
class FoundOp:
    """A folder with one or more packs."""

    folder: str  # from the root, like all paths here
    own: list[str]  # its files
    borrowed: list[str]  # the descriptors and models that it shares with other ops


class Root:
    """The part of a root that lies in one directory. The rest is read only if that refers to it."""

    def __init__(self, directory: Path, stated_root: Path | None) -> None:
        self._directory = directory
        self.unreadable: dict[str, str] = {}  # why, by path
        every = files_in(directory)
        below = {name: path for name, path in every.items() if not is_hidden(name)}
        self._known_top = stated_root or _above_a_family(directory)
        is_an_op = _is_an_op(below)
        self.top = self._known_top or (directory.parent if is_an_op else directory)
        if not directory.is_relative_to(self.top):
            raise KreproError(f"--root: {self.top} does not hold {directory}")
        if is_an_op and self.top == directory:
            raise KreproError(f"--root: {directory} is an op's own folder; name one above it")
        self._start = "".join(f"{part}/" for part in directory.relative_to(self.top).parts)
        self.files = [self._start + name for name in below]
        self.hidden = [
            self._start + name
            for name in every
            if is_hidden(name) and not _OF_GIT_OR_DVC.search(name)
        ]
        self._descriptors = self._read(self.files)

    def content(self, path: str) -> bytes:
        return content_of(path, self.top / path)

    def ops(self) -> list[FoundOp]:
        packs = [path for path in self.files if kind_of(path) == "kdp"]
        folders = sorted({self._folder_of(pack) for pack in packs}, key=len, reverse=True)
        own: dict[str, list[str]] = {folder: [] for folder in folders}
        for path in self.files:
            if folder := next((each for each in folders if path.startswith(f"{each}/")), None):
                own[folder].append(path)
        return [FoundOp(folder, own[folder], self._borrowed(own[folder])) for folder in sorted(own)]

    def lent(self, found: FoundOp) -> dict[str, str]:
        """The op's descriptors that others need, each with one that does."""
        own = {
            self._descriptors[path].link: path for path in found.own if path in self._descriptors
        }
        others = [each for each in self._everyones if not each.path.startswith(f"{found.folder}/")]
        elsewhere = {each.link for each in others}
        return {
            own[wanted]: each.path
            for each in others
            for wanted in links_of(each)
            if wanted in own and wanted not in elsewhere
        }

    def _read(self, paths: list[str]) -> dict[str, Descriptor]:
        descriptors = {}
        for path in filter(kind_of, paths):
            try:
                if descriptor := descriptor_in(path, self.content(path)):
                    descriptors[path] = descriptor
            except FormatError as error:
                self.unreadable[path] = str(error)
        return descriptors

    def _folder_of(self, pack: str) -> str:
        """The nearest one that holds its engine. Failing that, its own, or the one above its target's."""
        descriptor = self._descriptors.get(pack)
        engine = link("ued", descriptor.body["engine"]) if descriptor else None
        with_the_engine = {
            posixpath.dirname(path)
            for path in self.files
            if kind_of(path) == "ued"
            and (
                engine is None
                or path not in self._descriptors
                or self._descriptors[path].link == engine
            )
        }
        for folder in parents(pack):
            if folder in with_the_engine:
                return folder
        folder, name = posixpath.split(posixpath.dirname(pack))
        return folder if name in TARGETS and folder else posixpath.dirname(pack)

    def _borrowed(self, own: list[str]) -> list[str]:
        descriptors = [self._descriptors[path] for path in own if path in self._descriptors]
        index = {each.link: each for each in descriptors}
        if all(wanted in index for each in descriptors for wanted in links_of(each)):
            reached = descriptors
        else:
            index = {each.link: each for each in self._everyones} | index
            reached = [
                other for each in descriptors for other in (each, *reached_from(each, index))
            ]
        paths = {each.path for each in reached}
        models = filter(None, map(model_of, reached))
        paths.update(
            model for model in models if not model.startswith("..") and (self.top / model).exists()
        )
        return sorted(paths.difference(own))

    @functools.cached_property
    def _everyones(self) -> list[Descriptor]:
        """A root that was only guessed may be any folder at all, and is not searched."""
        descriptors = dict(self._descriptors)
        if self._known_top and self.top != self._directory:
            others = (
                path
                for path in files_in(self.top)
                if not (path.startswith(self._start) or is_hidden(path))
            )
            descriptors |= self._read(list(others))
        return list(descriptors.values())


def is_hidden(path: str) -> bool:
    """Upstream's packer skips such a file."""
    return "/." in f"/{path}"


def _above_a_family(directory: Path) -> Path | None:
    return next(
        (each.parent for each in (directory, directory.parent) if each.name in FAMILIES), None
    )


def _is_an_op(files: dict[str, Path]) -> bool:
    """Whether an engine or a pack lies directly in the directory, or a pack in a target's folder."""
    for path in files:
        folder = posixpath.dirname(path)
        if (kind_of(path) == "ued" and not folder) or (
            kind_of(path) == "kdp" and folder in ("", *TARGETS)
        ):
            return True
    return False
