"""Find the instruction at an address that a user gives."""

import bisect
import re
from collections.abc import Sequence
from typing import NamedTuple

from krepro.common.mangling import names_of
from krepro.disassembly.listing import Listing
from krepro.errors import KreproError
from krepro.isa.disassembler import Llvm
from krepro.toolchain.llvm_process import LlvmProcess

_HEXADECIMAL = re.compile(r"(?:0x)?([0-9a-f]{1,16})", re.IGNORECASE)
_SYMBOL_AND_OFFSET = re.compile(
    r"((?:[\w.$]|::)+)(?:\s*\+\s*(0[xX][0-9a-fA-F]{1,16}|[0-9]{1,19}))?"
)


class Located(NamedTuple):
    """An instruction in its function. The field names are JSON keys."""

    address: int  # of the instruction's first byte
    kernel: str  # or a device function
    offset: int  # from the start of that
    instruction: str


def validate(text: str) -> str:
    """Return an address or a `symbol+offset` without the brackets and the colon of a listing."""
    bare = text.strip().removesuffix(":").removeprefix("<").removesuffix(">")
    if not _SYMBOL_AND_OFFSET.fullmatch(bare):
        raise KreproError(
            f"--pc: {text!r} is no address; "
            "write one as `llvm-objdump` prints it, such as 0x1a40, or as KERNEL+0x40"
        )
    return bare


def locate(process: LlvmProcess, content: bytes, addresses: Sequence[str]) -> list[Located | str]:
    """Return the instruction at each validated address of an ELF file, or why there is none."""
    found: list[Located | str] = process.call(
        f"{__name__}:locate_in_llvm_process", content, addresses
    )
    return found


def locate_in_llvm_process(
    llvm: Llvm, content: bytes, addresses: Sequence[str]
) -> list[Located | str]:
    """Do the work of `locate`, in the process that has LLVM."""
    listing = Listing(llvm, content)
    return [_locate(listing, text) for text in addresses]


def _locate(listing: Listing, text: str) -> Located | str:
    parts = _SYMBOL_AND_OFFSET.fullmatch(text)
    assert parts is not None
    symbol, offset = parts[1].removesuffix(".kd"), parts[2] or "0"
    distance = int(offset, 16 if "x" in offset.lower() else 10)
    functions = [name for name in listing.extents if symbol in names_of(name)]
    if symbol in listing.extents or len(functions) == 1:
        extent = listing.extents.get(symbol) or listing.extents[functions[0]]
        if distance >= len(extent):
            return f"lies past the end of {symbol}, which has {len(extent):#x} bytes"
        address = extent.start + distance
    elif functions:
        return f"names several functions; give one of {', '.join(functions[:10])}"
    elif number := _HEXADECIMAL.fullmatch(symbol):
        address = int(number[1], 16) + distance
    else:
        return f"names no function of the object, which has {', '.join(list(listing.extents)[:10])}"

    code = listing.image.code
    if address not in code:
        hint = (
            "; subtract the address at which the object was loaded"
            if address >= len(listing.image.memory)
            else ""
        )
        reading = "" if text.lower() == f"{address:#x}" else f"is read as {address:#x}, and "
        extent_text = f"from {code.start:#x} to {code.stop - 1:#x}"
        return f"{reading}lies outside the code, which is {extent_text}{hint}"
    name = next(name for name, extent in listing.extents.items() if address in extent)
    function = listing.function(name)
    if address >= function.end:
        return f"lies in the padding after {name}"
    index = bisect.bisect_right(function.addresses, address) - 1
    start = function.addresses[index]
    return Located(start, name, start - listing.extents[name].start, function.text_at(index))
