"""Build and install a seccomp filter for x86-64 Linux. See seccomp(2) and <linux/filter.h>."""

import ctypes
import struct
from collections.abc import Sequence

from krepro.common.linux import forgo_privileges, system_call

X86_64, X32_CALL = 0xC000003E, 0x40000000
ALLOW, NOTIFY, FAIL_WITH = 0x7FFF0000, 0x7FC00000, 0x00050000

_SECCOMP, _SET_MODE_FILTER, _GET_ACTION_AVAIL = 317, 1, 2
_SPEC_ALLOW = 4
_LOAD, _AND, _RETURN = 0x20, 0x54, 0x06
_IF_EQUAL, _IF_AT_LEAST = 0x15, 0x35
_NUMBER_OFFSET, _ARCH_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16  # in `struct seccomp_data`

# An instruction has an opcode, the jump offsets for a true and for a false test, and an operand.
_instruction = struct.Struct("HBBI").pack

Rule = list[bytes]


def is_available() -> bool:
    """Return whether this system lets a process install a seccomp filter."""
    try:
        system_call(_SECCOMP, _GET_ACTION_AVAIL, 0, struct.pack("I", FAIL_WITH))
    except OSError:
        return False
    return True


def for_call(number: int, action: int) -> Rule:
    """Return a rule that takes `action` whenever the system call `number` is made."""
    return [_instruction(_IF_EQUAL, 0, 1, number), _instruction(_RETURN, 0, 0, action)]


def for_argument(number: int, action: int, *, position: int, value: int, mask: int = -1) -> Rule:
    """Return a rule that takes `action` if a system call's masked argument equals `value`."""
    return [
        _instruction(_IF_EQUAL, 0, 5, number),
        _instruction(_LOAD, 0, 0, _ARGUMENTS_OFFSET + 8 * position),
        _instruction(_AND, 0, 0, mask & 0xFFFFFFFF),
        _instruction(_IF_EQUAL, 0, 1, value),
        _instruction(_RETURN, 0, 0, action),
        _instruction(_LOAD, 0, 0, _NUMBER_OFFSET),
    ]


def install(rules: Sequence[Rule], *, for_other_abis: int, flags: int = 0) -> int:
    """Filter the system calls of this thread and its children, and return seccomp's result.

    A call that matches no rule is allowed. Other ABIs number their calls differently, so all of
    their calls get the action `for_other_abis`.
    """
    instructions = [
        _instruction(_LOAD, 0, 0, _ARCH_OFFSET),
        _instruction(_IF_EQUAL, 1, 0, X86_64),
        _instruction(_RETURN, 0, 0, for_other_abis),
        _instruction(_LOAD, 0, 0, _NUMBER_OFFSET),
        _instruction(_IF_AT_LEAST, 0, 1, X32_CALL),
        _instruction(_RETURN, 0, 0, for_other_abis),
    ]
    for rule in rules:
        instructions += rule
    instructions.append(_instruction(_RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    forgo_privileges()
    return system_call(_SECCOMP, _SET_MODE_FILTER, flags | _SPEC_ALLOW, program)
