"""Write and install a seccomp filter for x86-64 Linux. See seccomp(2) and <linux/filter.h>."""

import ctypes
import struct
from collections.abc import Sequence

from krepro.common.linux import forgo_privileges, system_call

X86_64, X32_CALL = 0xC000003E, 0x40000000
ALLOW, NOTIFY, FAIL_WITH = 0x7FFF0000, 0x7FC00000, 0x00050000

_SECCOMP, _SET_MODE_FILTER, _HAS_ACTION = 317, 1, 2
_SPEC_ALLOW = 4
_LOAD, _AND, _RETURN = 0x20, 0x54, 0x06
_IF_EQUAL, _IF_AT_LEAST = 0x15, 0x35
_NUMBER_AT, _ARCH_AT, _ARGUMENTS_AT = 0, 4, 16

# An operation; how many instructions a jump skips if its test holds, and if not; an operand.
_step = struct.Struct("HBBI").pack

Rule = list[bytes]


def is_available() -> bool:
    try:
        system_call(_SECCOMP, _HAS_ACTION, 0, struct.pack("I", FAIL_WITH))
    except OSError:
        return False
    return True


def for_call(number: int, action: int) -> Rule:
    """Return a rule that takes an action for every such call."""
    return [_step(_IF_EQUAL, 0, 1, number), _step(_RETURN, 0, 0, action)]


def for_argument(number: int, action: int, *, position: int, value: int, mask: int = -1) -> Rule:
    """Return a rule that takes an action if those bits of an argument have that value."""
    return [
        _step(_IF_EQUAL, 0, 5, number),
        _step(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * position),
        _step(_AND, 0, 0, mask & 0xFFFFFFFF),
        _step(_IF_EQUAL, 0, 1, value),
        _step(_RETURN, 0, 0, action),
        _step(_LOAD, 0, 0, _NUMBER_AT),
    ]


def install(rules: Sequence[Rule], *, for_other_abis: int, flags: int = 0) -> int:
    """Filter the calls of this thread and its children. A call that fits no rule is allowed.

    Another instruction set numbers its calls differently, so those all get `for_other_abis`.
    """
    other = _step(_RETURN, 0, 0, for_other_abis)
    steps = [_step(_LOAD, 0, 0, _ARCH_AT), _step(_IF_EQUAL, 1, 0, X86_64), other]
    steps += [_step(_LOAD, 0, 0, _NUMBER_AT), _step(_IF_AT_LEAST, 0, 1, X32_CALL), other]
    steps += [step for rule in rules for step in rule]
    steps.append(_step(_RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    forgo_privileges()
    return system_call(_SECCOMP, _SET_MODE_FILTER, flags | _SPEC_ALLOW, program)
