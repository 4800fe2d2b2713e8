"""Number the places at which a wave's lanes wait for each other.

Where lanes have parted, the runtime lets those at the lowest number go first. So the numbers follow
the flow of control, and a loop's next turn starts at a place that comes after its whole body.
"""

import graphlib
import itertools
import re
from collections.abc import Iterator

from krepro.numerics.engines.ir.intrinsics import stand_in

_NAME = r'(?:"[^"]*"|[\w.$-]+)'
_BODY = re.compile(r"(^define [^\n]*\n)(.*?)(^\s*\})", re.M | re.S)
_LABEL = re.compile(rf"^\s*({_NAME}):", re.M)
_SUCCESSOR = re.compile(rf"\blabel %({_NAME})")
_INTRINSIC = re.compile(r'@"?llvm\.(amdgcn\.[\w.]+)"?\((\))?')
_PHIS = re.compile(rf"(?:\s+|;.*|%{_NAME} = phi .*(?:\n\s*\[.*)*)*")
MEETING = "amdgcn.wave.barrier"


def with_sites(ir: str) -> str:
    """Each call of an AMDGPU intrinsic becomes one of its shim, with its number as the first argument."""
    sites = itertools.count()
    return _BODY.sub(lambda found: found[1] + _Function(found[2], sites).text() + found[3], ir)


class _Function:
    def __init__(self, body: str, sites: Iterator[int]) -> None:
        entry, *rest = _LABEL.split(body)
        self._blocks = {"": entry, **dict(zip(rest[::2], rest[1::2], strict=True))}
        self._sites = sites
        self._number({name: set(_SUCCESSOR.findall(text)) for name, text in self._blocks.items()})

    def text(self) -> str:
        return "".join(f"\n{name}:{text}" if name else text for name, text in self._blocks.items())

    def _number(self, successors: dict[str, set[str]]) -> None:
        for part in _in_order(successors):
            if len(part) == 1 and part[0] not in successors[part[0]]:
                self._blocks[part[0]] = _INTRINSIC.sub(self._numbered, self._blocks[part[0]])
                continue
            entered = set().union(*(each for name, each in successors.items() if name not in part))
            header = next((name for name in part if name in entered), part[0])
            must_meet = any(_joins_lanes(self._blocks[name]) for name in part)
            self._number({name: successors[name] & {*part} - {header} for name in part})
            if must_meet:
                text = self._blocks[header]
                phis = _PHIS.match(text)
                at = phis.end() if phis else 0
                meeting = f"\n  call void @{MEETING}(i32 {next(self._sites)})\n"
                self._blocks[header] = text[:at] + meeting + text[at:]

    def _numbered(self, call: re.Match[str]) -> str:
        return f"@{call[1]}(i32 {next(self._sites)}{call[2] or ', '}"


def _joins_lanes(block: str) -> bool:
    known = (stand_in(name.removeprefix("amdgcn.")) for name, _ in _INTRINSIC.findall(block))
    calls_a_function = re.search(r"\bcall [^@\n]*@\"?(?!llvm\.)", block)
    return bool(calls_a_function) or any(each and each.joins_lanes for each in known)


def _in_order(successors: dict[str, set[str]]) -> Iterator[tuple[str, ...]]:
    """Each loop as a whole, and each block outside one, after all that leads to it."""
    reach = {name: _reached_from(name, successors) for name in successors}
    part_of = {
        name: tuple(each for each in successors if each in reach[name] and name in reach[each])
        for name in successors
    }
    sorter = graphlib.TopologicalSorter[tuple[str, ...]]()
    for name, part in part_of.items():
        sorter.add(part)
        for each in sorted(successors[name]):
            if each in part_of and part_of[each] != part:
                sorter.add(part_of[each], part)
    return iter(sorter.static_order())


def _reached_from(start: str, successors: dict[str, set[str]]) -> set[str]:
    reached = {start}
    waiting = [start]
    while waiting:
        new = successors.get(waiting.pop(), set()) - reached
        reached |= new
        waiting += new
    return reached
