"""Take single waits and `s_nop`s out of the catalog's objects, and count those that lint finds.

Not every one is needed. A wait whose loss lint does not notice is given to the machine engine, and counts as
needed if a case then fails. An `s_nop` counts as needed unless the instructions around it have a form
that the compiler pads although AMD's manuals do not ask for it.
"""

import itertools
import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.faults import in_a_hurry
from benchmarks.measure import CHECKOUT, Result, require_built
from krepro.common.requests import NumericsCheck
from krepro.formats import elf, loading
from krepro.isa.descriptor import KernelDescriptor
from krepro.isa.disassembler import Line, Llvm
from krepro.isa.registers import mask_of
from krepro.lint.checker import Checker
from krepro.model.filters import Filters
from krepro.model.workspace import Workspace
from krepro.numerics import findings, runs
from krepro.numerics.subjects import Subject, select_subjects
from krepro.toolchain.client import scratch_worker
from krepro.toolchain.llvm_wheel import find_llvm
from krepro.toolchain.numerics_tools import find_machine_engine_tools

WAITS, NOPS = 500, 1500
_NOP = (0xBF800000).to_bytes(4, "little")
_WAIT = r"s_waitcnt |s_wait(cnt)?_(load|store|ds|km|vs)cnt"
_MEMORY = r"(buffer|global|scratch|flat|s)_"

# Each pattern is for the two instructions before an `s_nop` and the two after it, with `|` for the nop.
_NOT_IN_THE_MANUALS = {
    "before a carry or a condition": r"v_(cmp|\w+_co_|mad_[iu]64).*\| ([^;]*; )?v_(cndmask|addc|subb)",
    "after a packed instruction": r"(v_pk_|v_fma_mix)[^;]* \| v_",
    "between a load and a store": rf"{_MEMORY}load[^;]* \| {_MEMORY}(store|atomic)",
    "between M0 and a buffer load into LDS": r" m0,[^;]* \| buffer_load[^;]* lds",
}
_LONGEST_HAZARD = 20


@dataclass(frozen=True)
class _Mutant:
    subject: Subject
    content: bytes
    address: int
    context: str
    excuse: str | None  # why an `s_nop` there is not needed

    def __str__(self) -> str:
        return f"{self.subject.path} {self.address:#x}: {self.context}"


def planted(scratch: Path) -> Iterator[Result]:
    """Removed waits and `s_nop`s that lint finds. It lists each needed one that is missed."""
    require_built()
    workspace = Workspace(CHECKOUT)
    llvm = Llvm(find_llvm() or "")
    checker = Checker(llvm)
    subjects = select_subjects(workspace, workspace.folders(), Filters()).runnable

    def unnoticed(mutants: list[_Mutant], code: str) -> list[_Mutant]:
        return [
            mutant
            for mutant in mutants
            if code not in {violation.kind for violation in checker.check(mutant.content, {})}
        ]

    rest = unnoticed(_mutants(llvm, subjects, _WAIT, WAITS), "lint-wait")
    missed = _failing_numerics(workspace, rest)
    harmless = Counter({"that no case needs": len(rest) - len(missed)})
    yield _result("waits", WAITS - len(rest), missed, harmless)

    rest = unnoticed(_mutants(llvm, subjects, "s_nop", NOPS), "lint-hazard")
    harmless = Counter(mutant.excuse for mutant in rest if mutant.excuse)
    missed = [mutant for mutant in rest if not mutant.excuse]
    yield _result("nops", NOPS - len(rest), missed, harmless)


def _result(what: str, found: int, missed: list[_Mutant], harmless: Counter[str]) -> Result:
    for mutant in missed:
        print(f"missed: {mutant}", file=sys.stderr)
    others = "".join(f"; {count} {reason}" for reason, count in harmless.most_common())
    detail = f"{found} found, {len(missed)} missed{others}"
    share = found / (found + len(missed))
    return Result(
        f"removed {what} that matter and that lint finds", share, 0.95, detail, at_least=True
    )


def _excuse(lines: list[Line], index: int, context: str) -> str | None:
    following_offset, following = lines[index + 1]
    if following_offset % 32 == 0 and following_offset in _branch_targets(lines).values():
        return "that align a loop"
    if re.match(rf"ds_read|{_MEMORY}load", following or ""):
        loaded = mask_of(str(following).split()[1])
        for _, text in lines[max(index - _LONGEST_HAZARD, 0) : index]:
            mnemonic, *operands = str(text).split()
            if "mfma" in mnemonic and loaded & (mask_of(operands[0]) | mask_of(operands[3])):
                return "before a load overwrites an MFMA's accumulator"
    for reason, pattern in _NOT_IN_THE_MANUALS.items():
        if re.search(pattern, context):
            return reason
    return None


def _branch_targets(lines: list[Line]) -> dict[int, int]:
    """Return the offset that each branch leads to, by the branch's own offset."""
    targets = {}
    for offset, text in lines:
        if branch := re.fullmatch(r"s_c?branch\w* (\d+)", text or ""):
            targets[offset] = offset + 4 + 4 * ((int(branch[1]) ^ 0x8000) - 0x8000)
    return targets


def _mutants(llvm: Llvm, subjects: list[Subject], pattern: str, count: int) -> list[_Mutant]:
    """An op is chosen first, so that those with many objects do not drown the others."""
    by_op: dict[str, list[Subject]] = {}
    for subject in subjects:
        by_op.setdefault(subject.folder.op_path, []).append(subject)
    chance = random.Random(1)
    mutants = {}
    while len(mutants) < count:
        subject = chance.choice(chance.choice(list(by_op.values())))
        if mutant := _remove_one(llvm, subject, pattern, chance):
            mutants[subject.path, mutant.address] = mutant
    return sorted(mutants.values(), key=lambda mutant: mutant.subject.path)


def _remove_one(
    llvm: Llvm, subject: Subject, pattern: str, chance: random.Random
) -> _Mutant | None:
    """Take one matching instruction out of one kernel, and close the gap."""
    content = (CHECKOUT / subject.path).read_bytes()
    (image,) = loading.images(content)
    descriptors = [KernelDescriptor.read(image.memory, entry.descriptor) for entry in image.entries]
    starts = sorted(
        entry.descriptor + descriptor.entry_offset
        for entry, descriptor in zip(image.entries, descriptors, strict=True)
    )
    start, stop = chance.choice(list(itertools.pairwise([*starts, image.code.stop])))
    code = bytearray(image.memory[start:stop])
    lines = list(llvm.disassembler(image.target, descriptors[0].wave_size).listing(bytes(code)))
    while lines[-1][1] in ("s_nop 0", "s_code_end", None):  # the padding after the kernel
        lines.pop()
    candidates = [index for index, (_, text) in enumerate(lines) if re.match(pattern, text or "")]
    if pattern != _WAIT and not image.target.startswith(
        "gfx9"
    ):  # The other nops there align loops.
        candidates = [index for index in candidates if "s_sendmsg" in str(lines[index + 1][1])]
    if not candidates:
        return None

    index = chance.choice(candidates)
    removed = lines[index][0]
    if pattern == _WAIT:  # A nop takes its place, so that no hazard comes of it.
        code[removed : removed + 4] = _NOP
    else:
        _shorten_branches(code, lines, removed)
        code[removed:] = code[removed + 4 :] + _NOP
    section = next(one for one in elf.read(content).sections if one.address == image.code.start)
    at = section.offset + start - section.address
    before, after = lines[max(index - 2, 0) : index], lines[index + 1 : index + 3]
    context = " | ".join("; ".join(str(text) for _, text in part) for part in (before, after))
    changed = content[:at] + code + content[at + len(code) :]
    return _Mutant(subject, changed, start + removed, context, _excuse(lines, index, context))


def _shorten_branches(code: bytearray, lines: list[Line], removed: int) -> None:
    """Correct each branch that crosses the word which is about to be removed."""
    for offset, target in _branch_targets(lines).items():
        words = (target - offset - 4) // 4 + (offset > removed) - (target > removed)
        code[offset : offset + 2] = words.to_bytes(2, "little", signed=True)


def _failing_numerics(workspace: Workspace, mutants: list[_Mutant]) -> list[_Mutant]:
    by_subject = {in_a_hurry(mutant.subject): mutant for mutant in mutants}

    def prepare(subject: Subject) -> NumericsCheck:
        return replace(subject.check, images=loading.images(by_subject[subject].content))

    with scratch_worker(CHECKOUT) as default_worker:
        worker = replace(default_worker, engine=find_machine_engine_tools(workspace))
        done = runs.run_in_batches(worker, runs.Engine.MACHINE, list(by_subject), prepare, None)
        return [by_subject[run.subject] for run in done if any(findings.faults_of(run))]
