"""Compute the cache keys of the machine engine's results."""

import functools

from krepro.common.digests import digest_of
from krepro.common.responses import RESPONSE_FORMAT
from krepro.formats.amdgpu import TARGETS
from krepro.model.workspace import Workspace
from krepro.numerics.subjects import Subject
from krepro.storage.cache.code_digest import code_digest
from krepro.toolchain.llvm_wheel import find_disassembler


def result_key(subject: Subject) -> str:
    """Return the cache key of a run that went through all of the reference's cases.

    The key leaves out the files that the reference reads. The cached result lists them as its
    inputs, and is valid only while they are unchanged.
    """
    task = subject.task
    recipe = task.setup.recipe
    toolchain = task.setup.toolchain
    tools = [recipe.compiler_identity, toolchain.requirements.sha256, toolchain.python_version]
    tools.append(_engine_digest())
    row = [task.row.values, task.row.cells, sorted(task.row.quirks)]
    request = [task.folder.path, TARGETS[task.folder.target].members, *row, repr(subject.check)]
    return digest_of([RESPONSE_FORMAT, *tools, recipe.settings, *request])


def early_failure_key(workspace: Workspace, subject: Subject) -> str:
    """Return the cache key of a run that ended before it had gone through the cases.

    Such a run reports no inputs, so the key covers the reference and the op's Python files instead.
    """
    op_path = subject.folder.op_path
    files = {path.name for path in (workspace.root / op_path).glob("*.py")}
    files.add(subject.check.reference)
    digests = [workspace.source_digest(f"{op_path}/{file}") for file in sorted(files)]
    return digest_of([result_key(subject), digests])


@functools.cache
def _engine_digest() -> str:
    """Return a digest of the code that runs and judges cases, and of the disassembler's version."""
    packages = ("authoring", "common", "engines", "formats", "isa", "toolchain", "worker")
    wheel = find_disassembler()
    return digest_of([code_digest(*packages), wheel.version if wheel else None])
