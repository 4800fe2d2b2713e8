"""Apply the loader's rules to the descriptors that follow from the locks, with no object or shard."""

from collections.abc import Sequence
from dataclasses import replace

from krepro.errors import FormatError
from krepro.formats import descriptor_rules
from krepro.formats.descriptor_links import Descriptor
from krepro.model.finding import Code, Finding
from krepro.model.folder import Folder
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.shards.checks.fault import Fault, as_finding
from krepro.shards.checks.loader_root import RootCheck
from krepro.shards.checks.loader_rules import Loader
from krepro.shards.checks.provider_rules import find_provider_faults
from krepro.shards.checks.vocabulary import find_vocabulary_faults
from krepro.shards.contents import descriptor_files
from krepro.workspace.selection import Selection

_FIX_THE_OP = Advice("correct the op's rows or its `descriptors`, and run `snakemake`")


def check_descriptors_from_locks(workspace: Workspace, selection: Selection) -> list[Finding]:
    """Return what hipDNN would drop from the shards, if they were packed now."""
    # The shards of a generic target's members have the same descriptors, so the first one will do.
    first_arch = {tuple(folders): arch for arch, folders in reversed(selection.shards.items())}
    root = RootCheck(workspace.params.provider)
    faults = []
    for folders, arch in first_arch.items():
        descriptors, shard_faults = _load_shard(workspace, arch, folders)
        faults += [replace(fault, path=f"{arch}/{fault.path}") for fault in shard_faults]
        root.add(arch, descriptors)
        root.end_shard()
    return [as_finding(fault, fault.path, _FIX_THE_OP) for fault in faults + root.faults()]


def _load_shard(
    workspace: Workspace, arch: str, folders: Sequence[Folder]
) -> tuple[list[Descriptor], list[Fault]]:
    """Return the descriptors that a shard would have, and the loader's objections to them."""
    files = descriptor_files(workspace, arch, folders)
    descriptors = []
    faults = []
    for path, content in files.items():
        if kind := descriptor_rules.kind_of(path):
            try:
                descriptors.append(Descriptor(path, kind, descriptor_rules.read(content, kind)))
            except FormatError as error:
                faults.append(Fault(Code.LOADER_DROPS_FILE, path, str(error)))
    faults += Loader(arch, descriptors, files).faults()
    faults += find_provider_faults(workspace.params.provider, descriptors)
    faults += find_vocabulary_faults(descriptors)
    return descriptors, faults
