"""Apply the loader's rules to the descriptors that the locks give. It needs no object and no shard."""

from collections.abc import Iterator

from krepro.errors import FormatError
from krepro.formats import descriptor_rules
from krepro.formats.descriptor_links import Descriptor
from krepro.model.finding import Code, Finding
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.shards.checks.comparison import as_finding
from krepro.shards.checks.fault import Fault
from krepro.shards.checks.loader_root import RootCheck
from krepro.shards.checks.loader_rules import Loader
from krepro.shards.contents import descriptor_files
from krepro.workspace.selection import Selection

_MEND_THE_OP = Advice("correct the op's rows or its `descriptors`, and run `snakemake`")


def check_descriptors_of_locks(workspace: Workspace, selection: Selection) -> list[Finding]:
    """Return what hipDNN would drop of the shards, if they were packed now."""
    return [as_finding(each, each.path, _MEND_THE_OP) for each in _faults(workspace, selection)]


def _faults(workspace: Workspace, selection: Selection) -> Iterator[Fault]:
    root = RootCheck()
    # The shards of a generic target's members have the same descriptors.
    one_of_each = {tuple(folders): arch for arch, folders in reversed(selection.shards.items())}
    for folders, arch in one_of_each.items():
        files = descriptor_files(workspace, arch, folders)
        descriptors = []
        for path, content in files.items():
            if kind := descriptor_rules.kind_of(path):
                try:
                    descriptors.append(Descriptor(path, kind, descriptor_rules.read(content, kind)))
                except FormatError as error:
                    yield Fault(Code.LOADER_DROPS_FILE, f"{arch}/{path}", str(error))
        for fault in Loader(arch, descriptors, files).faults():
            yield Fault(fault.code, f"{arch}/{fault.path}", fault.message, fault.severity)
        root.add(arch, descriptors)
        root.end_a_shard()
    yield from root.faults()
