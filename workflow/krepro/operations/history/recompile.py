"""Compile recorded objects again in a copy, with no cache, and explain any difference."""

import base64
import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from krepro.common.digests import sha256
from krepro.common.inputs import Inputs
from krepro.errors import CheckFailedError, FormatError, KreproError
from krepro.formats import code_object
from krepro.formats.comparison import first_difference, object_differences, register_differences
from krepro.model.workspace import Workspace
from krepro.operations.history.revisions import History
from krepro.operations.history.search import Hit
from krepro.operations.regenerate.batches import run_in_parallel
from krepro.operations.survey.data import stored_object
from krepro.producers import require_known
from krepro.storage.files import write_atomically
from krepro.toolchain import disassembler
from krepro.toolchain.client import Request, scratch_worker
from krepro.toolchain.setup import require_pinned, setup_for

KEPT = "build/rebuild"
_INSTRUCTIONS_SHOWN = 12


@dataclass
class Mismatch:
    label: str
    expected_sha256: str
    rebuilt_sha256: str | None
    differences: list[str]
    kept: list[str] = field(default_factory=list)


def inputs_of(hits: Sequence[Hit]) -> Inputs:
    return frozenset().union(*{hit.built.inputs for hit in hits})


def requests_in(copy: Workspace, hits: Sequence[Hit], commit: str | None) -> dict[Request, Hit]:
    setups = {}
    for hit in hits:
        if hit.folder not in setups:
            require_known(hit.record.recipe, hit.folder.lock)
            op = copy.ops.get(hit.folder.op_path)
            setup = setup_for(copy, op) if op else None
            if setup:  # the recipe of that day, whatever today's is
                recipe = replace(setup.recipe, version=hit.record.recipe.version)
                setup = replace(setup, recipe=recipe)
            if setup is None or setup.recipe != hit.record.recipe:
                raise CheckFailedError(
                    f"{hit.folder.lock}: at {commit or 'the working tree'}, op.yaml or the toolchain "
                    "is not the one that it records; rebuild with --rev of a commit that passes the audit"
                )
            setups[hit.folder] = setup
    try:
        require_pinned(setups.values())
    except KreproError as error:
        install = "krepro toolchain install"
        raise KreproError(
            str(error).replace(install, f"{install} --rev {commit}" if commit else install)
        ) from None
    return {
        Request(
            hit.folder, hit.built.name, hit.built.spec, setups[hit.folder], is_recorded=True
        ): hit
        for hit in hits
    }


def recompile(
    copy: Workspace,
    requests: Mapping[Request, Hit],
    environment: Mapping[str, str] = {},
    umask: int = -1,
    *,
    is_confined: bool = False,
) -> Iterator[tuple[Hit, bytes | str]]:
    """Each object's new bytes, or why there are none."""
    with scratch_worker(copy.root) as plain:
        worker = replace(plain, environment=environment, umask=umask, is_confined=is_confined)
        for request, answer in run_in_parallel(worker, "compile", list(requests)):
            yield requests[request], answer.get("error") or base64.b64decode(answer["code"])


def mismatch_of(
    history: History, hit: Hit, result: bytes | str, given: bytes | None = None
) -> Mismatch | None:
    """Compare with `given`, or else with the recorded digest. Keeps both files if they differ."""
    expected_sha256 = hit.built.sha256 if given is None else sha256(given)
    if isinstance(result, str):
        return Mismatch(hit.label, expected_sha256, None, [f"did not compile: {result}"])
    if sha256(result) == expected_sha256:
        return None
    expected = given or stored_object(
        history.workspace, hit.folder, hit.built.file, hit.built.sha256, search=True
    )
    mismatch = Mismatch(
        hit.label, expected_sha256, sha256(result), list(_explain(hit, expected, result))
    )
    for name, content in (("expected", expected), ("rebuilt", result)):
        if content is not None:
            mismatch.kept.append(f"{KEPT}/{hit.label}/{name}.hsaco")
            write_atomically(history.workspace.root / mismatch.kept[-1], content)
    return mismatch


def _explain(hit: Hit, expected: bytes | None, rebuilt: bytes) -> Iterator[str]:
    if expected is None:
        yield f"size: {hit.built.size} -> {len(rebuilt)} bytes; pull the stored object to see more"
        try:
            yield from register_differences(hit.built.kernels, code_object.read(rebuilt).kernels)
        except FormatError as error:
            yield f"the rebuilt file {error}"
        return
    yield from object_differences(expected, rebuilt)
    before, after = disassembler.instructions(expected), disassembler.instructions(rebuilt)
    if not (before and after):
        yield "with an llvm-objdump on PATH that knows the target, instructions would be compared too"
    elif before != after:
        at = first_difference(before, after)
        yield f"instructions, from number {at + 1}:"
        window = slice(at, at + 4 * _INSTRUCTIONS_SHOWN)
        lines = list(difflib.unified_diff(before[window], after[window], n=0, lineterm=""))[2:]
        yield from [f"  {line}" for line in lines if not line.startswith("@@")][
            :_INSTRUCTIONS_SHOWN
        ]
