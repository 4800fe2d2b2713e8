"""Write the message for the fault that ended a launch."""

from krepro.authoring.number_types import Array
from krepro.engines.buffers import describe_invalid_access
from krepro.engines.machine.address_space import AddressSpace
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.library import NO_STEP, Dispatch, Fault, Lack, Problem
from krepro.engines.machine.program import Program

# Each message follows the wave that has the problem, and the instruction that it was running.
_MESSAGES = {
    Problem.READ_EARLY: "read {register} before its wait; {other} may still be loading it",
    Problem.WRITTEN_EARLY: "wrote {register} before its wait; {other} may still be loading it",
    Problem.NO_SUCH_REGISTER: "used {register}, which is more than its kernel descriptor asks for",
    Problem.FREED_VGPR: "used {register} after the message that frees the VGPRs",
    Problem.BAD_READ: "read {place}",
    Problem.BAD_WRITE: "wrote {place}",
    Problem.RACE: (
        "has a race in LDS, at byte {byte}: no barrier separates this access from {other} of {other_wave}"
    ),
    Problem.UNWAITED_LDS: (
        "has a race in LDS, at byte {byte}: {other_wave} did not wait for {other} before the barrier"
    ),
    Problem.LDS_IN_FLIGHT: (
        "has a race in LDS, at byte {byte}: it used that byte before the wait for {other}, which loads it"
    ),
    Problem.BAD_JUMP: "jumped to an address where no instruction starts",
    Problem.TRAPPED: "trapped, or ran past the end of its code",
    Problem.UNPAIRED_BARRIER: "has a barrier whose signal and wait do not pair up",
    Problem.UNEQUAL_COPIES: (
        "gave a WMMA of gfx11 operands that are not the same in every group of 16 lanes"
    ),
    Problem.UNMODELLED: (
        "uses a form of that instruction that is not modelled, such as a rounding mode, a kind of "
        "buffer, or a transposing read with inactive lanes"
    ),
}
# Each of these follows the two accesses of a race in global memory.
_LACKS = {
    Lack.ATOMIC: (
        "nothing orders the two; make both atomic, or hand the data over through an atomic, "
        "with a release and an acquire"
    ),
    Lack.SCOPE: "the scope of an atomic does not cover both waves",
    Lack.BARRIER: "no barrier separates the two",
    Lack.BARRIER_BEFORE_RELEASE: (
        "an atomic links the two workgroups, but that access does not come before it; "
        "a barrier before the atomic may be missing"
    ),
    Lack.BARRIER_AFTER_ACQUIRE: (
        "another wave of this workgroup has read the atomic that orders the two, "
        "but no barrier follows it"
    ),
    Lack.WAIT: (
        "a release is missing: that access was not waited for before the atomic or the barrier"
    ),
    Lack.WRITE_BACK: (
        "a release of the agent's scope is missing: no write-back of L2 had finished before the atomic"
    ),
    Lack.INVALIDATION: (
        "an acquire is missing, or its scope is too narrow: this load may find an old value in a cache"
    ),
}
_MOST_WAVES = 32  # in a workgroup. The interpreter reports a higher number for several waves.
_SPECIAL_REGISTERS = {steps.VCC: "vcc_lo", steps.VCC + 1: "vcc_hi", steps.M0: "m0"}


def describe_fault(
    dispatch: Dispatch, program: Program, space: AddressSpace, workgroups: Array
) -> str:
    """Return the instruction at which a launch ended, and what that instruction did wrong.

    `workgroups` has the ids of the launch's workgroups.
    """
    fault = dispatch.fault
    if fault.problem == Problem.GLOBAL_RACE:
        return _describe_global_race(fault, program, space, workgroups)
    problem = _MESSAGES[Problem(fault.problem)].format(
        register=_register_name(fault.address),
        place=_describe_address(dispatch, space),
        byte=fault.address - steps.LDS_APERTURE,
        other_wave=f"wave {fault.other_wave}" if fault.other_wave < _MOST_WAVES else "other waves",
        other="" if fault.other_step == NO_STEP else program.describe(fault.other_step),
    )
    return f"at {program.describe(fault.step)}, {problem}"


def _describe_global_race(
    fault: Fault, program: Program, space: AddressSpace, workgroups: Array
) -> str:
    workgroup = tuple(workgroups[fault.other_workgroup].tolist())
    other = (
        f"{program.describe(fault.other_step)} of wave {fault.other_wave} of workgroup {workgroup}"
    )
    return (
        f"at {program.describe(fault.step)}, has a race in global memory, "
        f"at {space.describe_byte(fault.address)}, with {other}: {_LACKS[Lack(fault.lack)]}"
    )


def _register_name(number: int) -> str:
    if number >= steps.FIRST_AGPR:
        return f"a{number - steps.FIRST_AGPR}"
    if number >= steps.FIRST_VGPR:
        return f"v{number - steps.FIRST_VGPR}"
    return _SPECIAL_REGISTERS.get(number, f"s{number}")


def _describe_address(dispatch: Dispatch, space: AddressSpace) -> str:
    address = dispatch.fault.address
    offset = address % (1 << 32)
    if address - offset == steps.LDS_APERTURE:
        return describe_invalid_access("the launch's LDS", dispatch.lds_size, offset)
    if address - offset == steps.SCRATCH_APERTURE:
        return describe_invalid_access("its scratch", dispatch.scratch_size, offset)
    return space.describe(address)
