"""Put what ended a launch into words."""

from krepro.engines.buffers import describe_invalid_access
from krepro.engines.machine.address_space import AddressSpace
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.library import NO_STEP, Dispatch, Problem
from krepro.engines.machine.program import Program

_WORDS = {
    Problem.READ_EARLY: "read {register} before its wait; {other} may still be loading it",
    Problem.WRITTEN_EARLY: "wrote {register} before its wait; {other} may still be loading it",
    Problem.NO_SUCH_REGISTER: "used {register}, which is more than its kernel descriptor asks for",
    Problem.BAD_READ: "read {place}",
    Problem.BAD_WRITE: "wrote {place}",
    Problem.RACE: "has a race in LDS, at byte {byte}: no barrier lies between it and {other} of {rival}",
    Problem.UNWAITED_LDS: (
        "has a race in LDS, at byte {byte}: {rival} did not wait for {other} before the barrier"
    ),
    Problem.LDS_IN_FLIGHT: (
        "has a race in LDS, at byte {byte}: it used that before the wait for {other}, which loads it"
    ),
    Problem.BAD_JUMP: "jumped to where no instruction starts",
    Problem.TRAPPED: "trapped, or ran past its code",
    Problem.UNPAIRED_BARRIER: "has a barrier whose signal and wait do not pair up",
    Problem.UNEQUAL_HALVES: "gave a gfx11 WMMA operands that differ between the halves of its wave",
    Problem.UNMODELLED: "uses a mode of rounding, of a buffer or of a transposing read that is not modelled",
}
_MOST_WAVES = 32
_NAMED = {steps.VCC: "vcc_lo", steps.VCC + 1: "vcc_hi", steps.M0: "m0"}


def explain(dispatch: Dispatch, program: Program, space: AddressSpace) -> str:
    fault = dispatch.fault
    what = _WORDS[Problem(fault.problem)].format(
        register=_register(fault.address),
        place=_place(dispatch, space),
        byte=fault.address - steps.LDS_APERTURE,
        rival=f"wave {fault.other_wave}" if fault.other_wave < _MOST_WAVES else "other waves",
        other="" if fault.other_step == NO_STEP else program.place_of(fault.other_step),
    )
    return f"at {program.place_of(fault.step)}, {what}"


def _register(number: int) -> str:
    for letter, first in (("a", steps.FIRST_AGPR), ("v", steps.FIRST_VGPR)):
        if number >= first:
            return f"{letter}{number - first}"
    return _NAMED.get(number, f"s{number}")


def _place(dispatch: Dispatch, space: AddressSpace) -> str:
    aperture, byte = divmod(dispatch.fault.address, 1 << 32)
    if aperture << 32 == steps.LDS_APERTURE:
        return describe_invalid_access("the launch's LDS", dispatch.lds_size, byte)
    if aperture << 32 == steps.SCRATCH_APERTURE:
        return describe_invalid_access("its scratch", dispatch.scratch_size, byte)
    return space.describe(dispatch.fault.address)
