"""Read one op of a descriptor root, and list what would keep it from shipping unchanged."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats.amdgpu import members_of
from krepro.formats.descriptor_links import sources_of
from krepro.formats.descriptor_rules import kind_of
from krepro.intake.adoption.descriptor_root import DescriptorRoot, FoundOp
from krepro.intake.adoption.upstream_records import check_pointer, read_manifest
from krepro.intake.incoming_op import Prebuilt, parse_prebuilt
from krepro.model import authored
from krepro.model.authored import Authored
from krepro.model.folder import MANIFEST, POINTER_SUFFIX
from krepro.storage.source_tree import OBJECT_SUFFIXES, find_name_collision

_Obstacle = tuple[str, str]  # a path, and what is wrong with that file


@dataclass
class Candidate:
    """An op that may be adopted if it has no obstacles. Paths are relative to the descriptor root."""

    texts: dict[str, bytes] = field(default_factory=dict)  # all files but objects and pointers
    objects: dict[str, Prebuilt] = field(default_factory=dict)
    referenced: set[str] = field(default_factory=set)  # the objects that a descriptor names
    built_with: Json = field(default_factory=dict)  # the toolchain in each manifest, by target
    remotes: dict[str, str] = field(default_factory=dict)  # each pointer's remote, by target
    obstacles: list[_Obstacle] = field(default_factory=list)

    def group_objects_by_target(self) -> dict[str, dict[str, Prebuilt]]:
        """Return the objects by target, and then by the file name that each gets in its folder.

        An object keeps its whole path if no descriptor names it, or if its shorter name would
        collide with another object's on a file system that ignores case.
        """
        paths_by_name: dict[tuple[str, str], list[str]] = {}
        for path, prebuilt in self.objects.items():
            target = prebuilt.code.target.name
            file = authored.name_in_folder(target, path) if path in self.referenced else path
            paths_by_name.setdefault((target, file.casefold()), []).append(path)
        folders: dict[str, dict[str, Prebuilt]] = {}
        for (target, _), paths in paths_by_name.items():
            for path in paths:
                can_shorten = len(paths) == 1 and path in self.referenced
                file = authored.name_in_folder(target, path) if can_shorten else path
                folders.setdefault(target, {})[file] = self.objects[path]
        return folders


def read_candidate(root: DescriptorRoot, found: FoundOp) -> Candidate:
    """Read and check an op's files.

    The checks run in stages, and stop after a stage that finds an obstacle.
    """
    candidate = Candidate()
    paths = [*found.own, *found.borrowed]
    for path in paths:
        if path in root.unreadable:
            candidate.obstacles.append((path, root.unreadable[path]))
        elif path.endswith(POINTER_SUFFIX):
            _add_pointer(root, path, candidate)
    if candidate.obstacles:
        return candidate

    # Only the descriptors are parsed here. For the other files, it is enough that they exist.
    texts = dict.fromkeys(paths, b"")
    for path in filter(kind_of, paths):
        texts[path] = root.read(path)
    descriptors = authored.read("", texts)
    candidate.obstacles += authored.find_faults(descriptors)
    if candidate.obstacles:
        return candidate

    for kernel in descriptors.kernels:
        candidate.referenced.update(kernel.objects)
    for path in dict.fromkeys([*paths, *sorted(candidate.referenced)]):
        _add_file(root, path, candidate)
    if not candidate.obstacles:
        candidate.obstacles += _check_kernels(descriptors, candidate)
        _add_manifests(candidate)
    if collision := find_name_collision([*candidate.texts, *candidate.objects]):
        first, second = collision
        candidate.obstacles.append((second, f"is the same file as {first} on Windows and macOS"))
    return candidate


def _add_pointer(root: DescriptorRoot, path: str, candidate: Candidate) -> None:
    """Check a DVC pointer, and add its remote or an obstacle to the candidate."""
    try:
        if remote := check_pointer(root.top / path):
            candidate.remotes[posixpath.basename(path).removesuffix(POINTER_SUFFIX)] = remote
    except FormatError as error:
        candidate.obstacles.append((path, str(error)))


def _add_file(root: DescriptorRoot, path: str, candidate: Candidate) -> None:
    """Read a file, and add it to the candidate as an object, a text or an obstacle."""
    try:
        if path in candidate.referenced and not (root.top / path).exists():
            raise FormatError("is named by a descriptor, but does not exist")
        if path in candidate.referenced or path.lower().endswith(OBJECT_SUFFIXES):
            candidate.objects[path] = parse_prebuilt(root.read(path))
        elif not path.endswith(POINTER_SUFFIX):
            candidate.texts[path] = root.read(path)
    except FormatError as error:
        candidate.obstacles.append((path, str(error)))


def _check_kernels(descriptors: Authored, candidate: Candidate) -> Iterator[_Obstacle]:
    """Yield an obstacle for each mismatch between the kernels' descriptors and the objects."""
    for kernel in descriptors.kernels:
        ukd_name = kernel.ukd.name
        for path, source in zip(kernel.objects, sources_of(kernel.ukd), strict=True):
            code = candidate.objects[path].code
            if source["symbol"] not in code.loadable:
                yield path, f"exports no kernel {source['symbol']}, which {ukd_name} names"
            if unserved := members_of(kernel.arches) - set(code.target.members):
                yield path, f"is built for {code.target.name}, but {ukd_name} lists {min(unserved)}"
    for pack in descriptors.packs:
        if not pack.body["kernelDescriptors"]:
            yield pack.path, "has no kernels"
    served_targets = {candidate.objects[path].code.target for path in candidate.referenced}
    for path, prebuilt in candidate.objects.items():
        target = prebuilt.code.target
        if target not in served_targets:
            yield path, f"is built for {target.name}, for which the op has no kernel"


def _add_manifests(candidate: Candidate) -> None:
    """Check each of upstream's manifests, and add its toolchain and obstacles to the candidate.

    A `manifest.json` with no object in its folder is taken for an unrelated file.
    """
    for path, content in candidate.texts.items():
        folder, name = posixpath.split(path)
        if name != MANIFEST:
            continue
        if not any(object_path.startswith(f"{folder}/") for object_path in candidate.objects):
            continue
        try:
            manifest = read_manifest(path, content)
            for fault in manifest.find_faults(candidate.objects):
                candidate.obstacles.append((path, fault))
        except FormatError as error:
            candidate.obstacles.append((path, str(error)))
            continue
        if manifest.toolchain:
            candidate.built_with[manifest.target] = manifest.toolchain
