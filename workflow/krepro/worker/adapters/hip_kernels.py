"""Instantiate the kernels that op.yaml names, and drop a HIP source's other kernels from its IR.

Taking a kernel's address makes clang instantiate the kernel, and shows its mangled name in the IR.
"""

import re
from collections.abc import Sequence

from krepro.worker.errors import BuildError

_ADDRESS = re.compile(r"^@krepro_kernel_(\d+) = (.*)\n", re.MULTILINE)
_NAME = r'@(?P<symbol>[\w$.]+|"[^"]*")'
_KERNEL = re.compile(rf"^define [\w ]*?amdgpu_kernel (?P<rest>void {_NAME}.*)$", re.MULTILINE)
_USED = re.compile(r"^@llvm\.(?:compiler\.)?used = (.*)$", re.MULTILINE)
_COMDAT = re.compile(r" comdat(\(\$[^)]*\))?(?= )")


def address_definitions(names: Sequence[str]) -> str:
    """Return C++ that takes the address of each kernel. It belongs after the source."""
    return '#line 1 "<kernel in op.yaml>"\n' + "".join(
        f'extern "C" {{ __attribute__((device)) void *krepro_kernel_{index} = (void *)({name}); }}\n'
        for index, name in enumerate(names)
    )


def keep_only(ir: str, names: Sequence[str]) -> tuple[str, list[str]]:
    """Return unoptimised IR in which only the named kernels are exported, and their symbols.

    The IR must have come from a source that ends with `address_definitions(names)`. The optimiser
    deletes the other kernels, since nothing calls them. A kernel with the attribute `used` stays.
    """
    kernels = {match["symbol"] for match in _KERNEL.finditer(ir)}
    addresses = dict(_ADDRESS.findall(ir))
    symbols = []
    for index, name in enumerate(names):
        function = re.search(_NAME, addresses.get(str(index), ""))
        if function is None or function["symbol"] not in kernels:
            raise BuildError(
                f"`kernel` names {name}, which is not a __global__ function that the source defines"
            )
        symbols.append(function["symbol"])

    marked_as_used = re.findall(_NAME, " ".join(_USED.findall(ir)))

    def internalize(kernel: re.Match[str]) -> str:
        if kernel["symbol"] in symbols or kernel["symbol"] in marked_as_used:
            return kernel[0]
        return f"define internal amdgpu_kernel {_COMDAT.sub('', kernel['rest'])}"

    # Every HIP source defines this variable, and so does the one into which the IR is linked.
    ir = re.sub(r"(?m)^(@__hip_cuid_\w* = )", r"\1weak ", ir)
    return _KERNEL.sub(internalize, _ADDRESS.sub("", ir)), symbols
