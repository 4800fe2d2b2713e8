"""Plant single faults in the catalog's objects, and count those that the machine engine finds."""

import itertools
import random
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.measure import CHECKOUT, Result, require_built
from krepro.common.image import Image
from krepro.common.requests import EngineSettings, NumericsCheck
from krepro.engines.interface import CannotRunError
from krepro.engines.machine.engine import MachineEngine
from krepro.formats import loading
from krepro.isa.descriptor import KernelDescriptor
from krepro.model.filters import Filters
from krepro.model.workspace import Workspace
from krepro.numerics import findings, runs
from krepro.numerics.subjects import Subject, select_subjects
from krepro.toolchain.client import scratch_worker
from krepro.toolchain.numerics_tools import find_machine_engine_tools
from krepro.worker.tools import Tools

EACH_KIND = 100
_SECONDS = 30  # for a case, since a fault may make a loop endless
_NOP = (0xBF800000).to_bytes(4, "little")
_REMOVED = {
    "removed wait": r"s_waitcnt |s_wait(cnt)?_(load|store|ds|km|vs)cnt",
    "removed barrier": r"s_barrier(_signal|_wait)?\b",
}
_CHANGED = {
    "changed constant": r"(offset\d?:)?-?(0x\w+|[\d.]+)",
    "changed register": r"[-|]*[vs](\d+|\[.*\])\S*",
}
_HINTS = r"s_(nop|wait|delay|clause|code_end|set_inst|sendmsg|setprio)"


@dataclass(frozen=True)
class _Planted:
    kind: str
    image: Image
    place: str


def planted(scratch: Path) -> Iterator[Result]:
    """Removed waits and barriers, and changed constants and registers. It lists each that is missed."""
    require_built()
    workspace = Workspace(CHECKOUT)
    order = find_machine_engine_tools(workspace)
    faults = dict(_faults(workspace, order, scratch))

    def complete(subject: Subject) -> NumericsCheck:
        return replace(subject.check, images=(faults[subject].image,))

    found = dict.fromkeys([*_REMOVED, *_CHANGED], 0)
    with scratch_worker(CHECKOUT) as worker:
        for run in runs.run_in_batches(
            replace(worker, engine=order), runs.Engine.MACHINE, list(faults), complete, None
        ):
            fault = faults[run.subject]
            if any(findings.faults_of(run)):
                found[fault.kind] += 1
            else:
                print(f"missed: {fault.kind}: {run.subject.path} {fault.place}", file=sys.stderr)
    detail = ", ".join(f"{kind} {count} of {EACH_KIND}" for kind, count in found.items())
    share = sum(found.values()) / len(faults)
    yield Result(
        "planted faults that are found, harmless ones included", share, 0.85, detail, at_least=True
    )


def _faults(
    workspace: Workspace, order: EngineSettings, scratch: Path
) -> Iterator[tuple[Subject, _Planted]]:
    """An op is chosen first, so that those with many objects do not drown the others."""
    engine = MachineEngine(Tools(scratch, order.fallback_zig), order)
    by_op: dict[str, list[Subject]] = {}
    for subject in select_subjects(workspace, workspace.folders(), Filters()).runnable:
        by_op.setdefault(subject.folder.op_path, []).append(subject)
    chance = random.Random(1)
    chosen = []
    for kind in (*_REMOVED, *_CHANGED):
        count = 0
        while count < EACH_KIND:
            subject = chance.choice(chance.choice(list(by_op.values())))
            (image,) = loading.images((CHECKOUT / subject.path).read_bytes())
            if fault := _plant(kind, image, engine, chance):
                chosen.append((in_a_hurry(subject), fault))
                count += 1
    return iter(sorted(chosen, key=lambda each: each[0].path))


def in_a_hurry(subject: Subject) -> Subject:
    setup = subject.task.setup
    op = replace(setup.op, limits=replace(setup.op.limits, seconds=_SECONDS))
    return replace(subject, task=replace(subject.task, setup=replace(setup, op=op)))


def _plant(
    kind: str, image: Image, engine: MachineEngine, chance: random.Random
) -> _Planted | None:
    """In an instruction that is chosen by chance. A change flips one bit of one operand."""
    wave_size = KernelDescriptor.read(image.memory, image.entries[0].descriptor).wave_size
    code = image.memory[image.code.start : image.code.stop]
    listing = list(engine.listing(code, image.target, wave_size))
    candidates = [
        (start, stop, text)
        for (start, text), (stop, _) in itertools.pairwise(listing)
        if text
        and (re.match(_REMOVED[kind], text) if kind in _REMOVED else not re.match(_HINTS, text))
    ]
    if not candidates:
        return None
    start, stop, text = chance.choice(candidates)
    new, new_text = _NOP, "nothing"
    if kind in _CHANGED:
        bits = int.from_bytes(code[start:stop], "little") ^ 1 << chance.randrange(
            8 * (stop - start)
        )
        new = bits.to_bytes(stop - start, "little")
        try:
            (_, new_text), *more = engine.listing(new, image.target, wave_size)
        except CannotRunError:
            return None
        if more or not new_text or not _differ_in_one(_CHANGED[kind], text, new_text):
            return None
    at = image.code.start + start
    memory = image.memory[:at] + new + image.memory[at + len(new) :]
    return _Planted(kind, replace(image, memory=memory), f"0x{at:x} `{text}` to `{new_text}`")


def _differ_in_one(operand: str, before: str, after: str) -> bool:
    old, new = (text.replace(",", "").split() for text in (before, after))
    changes = [pair for pair in zip(old, new, strict=False) if pair[0] != pair[1]]
    return (
        len(old) == len(new)
        and len(changes) == 1
        and all(re.fullmatch(operand, each) for each in changes[0])
    )
