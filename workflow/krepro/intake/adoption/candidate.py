"""Read one op of a root, and list all that would keep it from shipping just as it does now."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats.amdgpu import members_of
from krepro.formats.descriptor_links import sources_of
from krepro.formats.descriptor_rules import kind_of
from krepro.intake.adoption.descriptor_root import FoundOp, Root
from krepro.intake.adoption.upstream_records import check_pointer, read_manifest
from krepro.intake.incoming_op import Prebuilt, prebuilt_from
from krepro.intake.source_tree import OBJECT_SUFFIXES, twins_among
from krepro.model import authored
from krepro.model.authored import Authored
from krepro.model.folder import MANIFEST, POINTER_SUFFIX


@dataclass
class Candidate:
    """An op's files, by their paths from the root."""

    texts: dict[str, bytes] = field(default_factory=dict)  # all but the objects and the pointers
    objects: dict[str, Prebuilt] = field(default_factory=dict)
    named: set[str] = field(default_factory=set)  # the objects that a descriptor names
    built_with: Json = field(default_factory=dict)  # by target
    remotes: dict[str, str] = field(default_factory=dict)  # by the folder that a pointer tracks
    obstacles: list[tuple[str, str]] = field(default_factory=list)  # a path, and what is wrong

    def by_target(self) -> dict[str, dict[str, Prebuilt]]:
        """Under the names that they take in the targets' folders."""
        paths: dict[tuple[str, str], list[str]] = {}
        for path, each in self.objects.items():
            target = each.code.target.name
            file = authored.file_in(target, path) if path in self.named else path
            paths.setdefault((target, file.casefold()), []).append(path)
        folders: dict[str, dict[str, Prebuilt]] = {}
        for (target, _), sharing in paths.items():
            for path in sharing:
                is_unique = len(sharing) == 1 and path in self.named
                file = authored.file_in(target, path) if is_unique else path
                folders.setdefault(target, {})[file] = self.objects[path]
        return folders


def read_candidate(root: Root, found: FoundOp) -> Candidate:
    candidate = Candidate()
    paths = [*found.own, *found.borrowed]
    for path in paths:
        if path in root.unreadable:
            candidate.obstacles.append((path, root.unreadable[path]))
        elif path.endswith(POINTER_SUFFIX):
            _add_pointer(root, path, candidate)
    if candidate.obstacles:
        return candidate

    texts = {path: root.content(path) if kind_of(path) else b"" for path in paths}
    descriptors = authored.read("", texts)
    candidate.obstacles += authored.faults(descriptors)
    if candidate.obstacles:
        return candidate
    candidate.named = {path for kernel in descriptors.kernels for path in kernel.objects}
    for path in dict.fromkeys([*paths, *sorted(candidate.named)]):
        _add_file(root, path, candidate)
    if not candidate.obstacles:
        candidate.obstacles += _unfit_kernels(descriptors, candidate)
        candidate.obstacles += _manifest_faults(candidate)
    if twins := twins_among([*candidate.texts, *candidate.objects]):
        candidate.obstacles.append(
            (twins[1], f"is the same file as {twins[0]} to Windows and macOS")
        )
    return candidate


def _add_pointer(root: Root, path: str, candidate: Candidate) -> None:
    try:
        if remote := check_pointer(root.top / path):
            candidate.remotes[posixpath.basename(path).removesuffix(POINTER_SUFFIX)] = remote
    except FormatError as error:
        candidate.obstacles.append((path, str(error)))


def _add_file(root: Root, path: str, candidate: Candidate) -> None:
    try:
        if path in candidate.named and not (root.top / path).exists():
            raise FormatError("is named by a descriptor, but does not exist")
        if path in candidate.named or path.lower().endswith(OBJECT_SUFFIXES):
            candidate.objects[path] = prebuilt_from(root.content(path))
        elif not path.endswith(POINTER_SUFFIX):
            candidate.texts[path] = root.content(path)
    except FormatError as error:
        candidate.obstacles.append((path, str(error)))


def _unfit_kernels(descriptors: Authored, candidate: Candidate) -> Iterator[tuple[str, str]]:
    for kernel in descriptors.kernels:
        for path, source in zip(kernel.objects, sources_of(kernel.ukd), strict=True):
            code = candidate.objects[path].code
            if source["symbol"] not in code.loadable:
                yield path, f"exports no kernel {source['symbol']}, which {kernel.ukd.name} names"
            if unserved := members_of(kernel.arches) - set(code.target.members):
                yield (
                    path,
                    f"is built for {code.target.name}, but {kernel.ukd.name} lists {min(unserved)}",
                )
    for pack in descriptors.packs:
        if not pack.body["kernelDescriptors"]:
            yield pack.path, "has no kernels"
    served = {candidate.objects[path].code.target for path in candidate.named}
    for path, each in candidate.objects.items():
        if each.code.target not in served:
            yield path, f"is built for {each.code.target.name}, for which the op has no kernel"


def _manifest_faults(candidate: Candidate) -> Iterator[tuple[str, str]]:
    """One with no object beside it is some other file of that name."""
    for path, content in candidate.texts.items():
        folder, name = posixpath.split(path)
        if name != MANIFEST or not any(each.startswith(f"{folder}/") for each in candidate.objects):
            continue
        try:
            manifest = read_manifest(path, content)
            yield from ((path, fault) for fault in manifest.faults(candidate.objects))
        except FormatError as error:
            yield path, str(error)
            continue
        if manifest.toolchain:
            candidate.built_with[manifest.target] = manifest.toolchain
