"""Find the basic blocks of one function, by following its branches from its entry."""

import bisect
import heapq
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from krepro.isa.decoder import Decoder
from krepro.isa.opcodes import Flow
from krepro.lint.flow.block import Block
from krepro.lint.flow.jump_targets import RETURN_ADDRESS, JumpTargets
from krepro.lint.violation import Place, Violation, ViolationKind, not_checked

_CODE_END = 0xBF9F0000  # `s_code_end`, the padding after the last function from gfx10 on


@dataclass(frozen=True)
class Code:
    """An object's code, with the means to decode it."""

    addresses: range
    words: memoryview
    decoder: Decoder
    kernels: Mapping[int, str]  # by the address of their entry
    entries: Sequence[int]  # those addresses, sorted


class Function:
    """The blocks that one entry can reach without entering a call."""

    def __init__(self, code: Code, entry: int, link: int = 0) -> None:
        """Follow the code from `entry`. `link` is the registers that hold a callee's return address."""
        self.blocks: dict[int, Block] = {}  # by their start
        self.problems: list[Violation] = []
        self._code = code
        self._entry = entry
        self._waiting: list[int] = []  # a heap of addresses
        self._starts: list[int] = []  # of the blocks that are decoded or waiting, sorted

        self._add_start(entry)
        unresolved: list[Block] = []
        # Each indirect jump may lead to new code, and that code to new targets of an earlier jump.
        while self._waiting:
            while self._waiting:
                self._decode_block(heapq.heappop(self._waiting))
            self._split_overlapping_blocks()
            unresolved = self._resolve_indirect_jumps(link)
        for block in unresolved:
            place = block.place(-1)
            message = f"the target of {place} is known only at run time"
            self.problems.append(not_checked("indirect-jump", message, place))

    def _word_number(self, address: int) -> int:
        return (address - self._code.addresses.start) // 4

    def _add_start(self, address: int) -> None:
        index = bisect.bisect_left(self._starts, address)
        if self._starts[index : index + 1] != [address]:
            self._starts.insert(index, address)
            heapq.heappush(self._waiting, address)

    def _decode_block(self, start: int) -> None:
        """Decode the block at an address, and queue the blocks that can follow it."""
        if start in self.blocks:
            return
        code = self._code
        stop = code.addresses.stop
        for starts in (self._starts, code.entries):
            index = bisect.bisect_right(starts, start)
            stop = min([stop, *starts[index : index + 1]])
        instructions, end = code.decoder.decode_run(
            code.words, self._word_number(start), self._word_number(stop)
        )
        block = self.blocks[start] = Block(start, code.addresses.start + 4 * end, instructions)
        if not instructions:
            self._report_no_instruction(start)
            return

        last = instructions[-1]
        if last.flow in (Flow.BRANCH, Flow.JUMP):
            self._add_target(block, block.end + last.branch_offset)
        elif last.flow is Flow.CALL:
            self._add_callee(block, block.end + last.branch_offset)
        if last.flow in (None, Flow.BRANCH, Flow.CALL, Flow.INDIRECT_CALL):
            self._fall_through(block)

    def _fall_through(self, block: Block) -> None:
        if block.end in self._code.kernels and block.end != self._entry:
            self._report_overrun(block.end, f"into the kernel {self._code.kernels[block.end]}")
            # An empty block lets the graph tell whether a wave gets here, as after a call.
            block.targets.add(block.end)
            self.blocks.setdefault(block.end, Block(block.end, block.end, []))
        else:
            block.targets.add(block.end)
            self._add_start(block.end)

    def _add_target(self, block: Block, address: int) -> None:
        if self._check_destination(block, address):
            block.targets.add(address)
            self._add_start(address)

    def _add_callee(self, block: Block, address: int) -> None:
        if self._check_destination(block, address):
            block.callees.add(address)

    def _check_destination(self, block: Block, address: int) -> bool:
        """Return whether a block's last instruction leads into the code, and report it if not."""
        if address in self._code.addresses and address % 4 == 0:
            return True
        place = block.place(-1)
        message = f"{place} leads to {address:#x}, which is outside the code"
        self._report_bad_flow("branch-target", message, "correct the branch's target", place)
        return False

    def _report_no_instruction(self, address: int) -> None:
        number = self._word_number(address)
        if number >= len(self._code.words) or self._code.words[number] == _CODE_END:
            self._report_overrun(address, "past the end of the code")
            return
        place = Place(address, f".long {self._code.words[number]:#010x}")
        message = (
            f"{place} is no instruction that LLVM knows, so the code after it was not followed"
        )
        self.problems.append(not_checked("undecodable", message, place))

    def _report_overrun(self, address: int, where: str) -> None:
        message = f"a wave can run {where}, at {address:#x}"
        repair = "end that path with `s_endpgm`"
        self._report_bad_flow("missing-end", message, repair, Place(address, ""))

    def _report_bad_flow(self, rule: str, message: str, repair: str, place: Place) -> None:
        self.problems.append(Violation(ViolationKind.RESOURCES, rule, message, repair, place))

    def _split_overlapping_blocks(self) -> None:
        """Shorten each block that a later-found branch leads into."""
        for start, following in itertools.pairwise(sorted(self.blocks)):
            block = self.blocks[start]
            if block.end <= following:
                continue
            if following in block.addresses:
                kept = block.instructions[: block.addresses.index(following)]
                self.blocks[start] = Block(start, following, kept, {following})
            else:
                index = sum(address < following for address in block.addresses) - 1
                place = block.place(index)
                message = f"a branch leads to {following:#x}, which is in the middle of {place}"
                self._report_bad_flow(
                    "branch-target", message, "correct the branch's target", place
                )

    def _resolve_indirect_jumps(self, link: int) -> list[Block]:
        """Add the targets of all indirect jumps and calls, and return those with an unknown one."""
        jumps = []
        for block in self.blocks.values():
            flow = block.instructions[-1].flow if block.instructions else None
            if flow in (Flow.INDIRECT_JUMP, Flow.INDIRECT_CALL):
                jumps.append((block, flow))
        if not jumps:
            return []

        solver = JumpTargets(self.blocks, self._entry, link)
        unresolved = []
        for block, flow in jumps:
            addresses = solver.targets_of(block)
            if addresses is None or (flow is Flow.INDIRECT_CALL and RETURN_ADDRESS in addresses):
                unresolved.append(block)
                continue
            for address in addresses - block.targets - block.callees:
                if address == RETURN_ADDRESS:
                    block.returns = True
                elif flow is Flow.INDIRECT_CALL:
                    self._add_callee(block, address)
                else:
                    self._add_target(block, address)
                    # A new edge between known blocks can change other jumps' targets too.
                    if address in block.targets:
                        heapq.heappush(self._waiting, address)
        return unresolved
