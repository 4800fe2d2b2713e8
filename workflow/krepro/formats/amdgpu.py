"""The AMDGPU processors, and the target features that an object can require.

The machine numbers are the `EF_AMDGPU_MACH` values of the specification:
https://llvm.org/docs/AMDGPUUsage.html#header
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

_MACHINES = {
    0x20: "600", 0x21: "601", 0x3A: "602",
    0x22: "700", 0x23: "701", 0x24: "702", 0x25: "703", 0x26: "704", 0x3B: "705",
    0x28: "801", 0x29: "802", 0x2A: "803", 0x3C: "805", 0x2B: "810",
    0x2C: "900", 0x2D: "902", 0x2E: "904", 0x2F: "906", 0x30: "908", 0x31: "909",
    0x3F: "90a", 0x32: "90c", 0x40: "940", 0x4B: "941", 0x4C: "942", 0x4F: "950",
    0x33: "1010", 0x34: "1011", 0x35: "1012", 0x42: "1013",
    0x36: "1030", 0x37: "1031", 0x38: "1032", 0x39: "1033", 0x3E: "1034", 0x3D: "1035",
    0x45: "1036",
    0x41: "1100", 0x46: "1101", 0x47: "1102", 0x44: "1103",
    0x43: "1150", 0x4A: "1151", 0x55: "1152", 0x58: "1153", 0x57: "1154",
    0x5D: "1170", 0x5E: "1171", 0x5C: "1172",
    0x48: "1200", 0x4E: "1201", 0x49: "1250", 0x5A: "1251", 0x50: "1310",
    0x51: "9-generic", 0x5F: "9-4-generic", 0x52: "10-1-generic", 0x53: "10-3-generic",
    0x54: "11-generic", 0x59: "12-generic", 0x5B: "12-5-generic",
    0x62: "11-7-generic", 0x63: "13-generic",
}  # fmt: skip
_GENERIC_MEMBERS = {
    "9-generic": "900 902 904 906 909 90c",
    "9-4-generic": "942 950",
    "10-1-generic": "1010 1011 1012 1013",
    "10-3-generic": "1030 1031 1032 1033 1034 1035 1036",
    "11-generic": "1100 1101 1102 1103 1150 1151 1152 1153",
    "11-7-generic": "1170 1171 1172",
    "12-generic": "1200 1201",
    "12-5-generic": "1250 1251",
    "13-generic": "1310",
}
_LDS_KIB = {
    "600": 32, "601": 32, "602": 32, "950": 160, "1250": 320, "1251": 320, "12-5-generic": 320,
    "1310": 192, "13-generic": 192,
}  # fmt: skip


# Each feature has two bits in `e_flags`: 0 is "unsupported", 1 is "any", 2 is off and 3 is on.
_FEATURE_SHIFTS = {"sramecc": 10, "xnack": 8}
_FEATURE_SIGNS = {2: "-", 3: "+"}


@dataclass(frozen=True, slots=True)
class Target:
    """A processor that objects are compiled for, or a generic family of processors."""

    name: str
    machine: int
    members: tuple[str, ...]  # the concrete architectures that its objects run on
    lds_bytes: int  # the most that one workgroup may use

    @property
    def is_generic(self) -> bool:
        return self.name.endswith("-generic")


def _create_target(machine: int, number: str) -> Target:
    members = tuple(f"gfx{member}" for member in _GENERIC_MEMBERS.get(number, number).split())
    return Target(f"gfx{number}", machine, members, lds_bytes=_LDS_KIB.get(number, 64) << 10)


BY_MACHINE = {machine: _create_target(machine, number) for machine, number in _MACHINES.items()}
TARGETS = {target.name: target for target in BY_MACHINE.values()}


def fixed_features(flags: int) -> str:
    """Return the GPU settings that an object's `e_flags` require, such as `sramecc+:xnack-`."""
    settings = []
    for name, shift in _FEATURE_SHIFTS.items():
        if sign := _FEATURE_SIGNS.get(flags >> shift & 3):
            settings.append(name + sign)
    return ":".join(settings)


def loads_on_every_gpu(variants: Iterable[str]) -> bool:
    """Return whether some variant of an object loads under every setting of xnack and sramecc.

    An object with no variants loads under any setting.
    """
    requirements = [set(variant.split(":")) - {""} for variant in variants]
    if not requirements:
        return True
    choices = [(f"{name}+", f"{name}-") for name in _FEATURE_SHIFTS]
    for gpu_settings in itertools.product(*choices):
        if not any(required.issubset(gpu_settings) for required in requirements):
            return False
    return True


def processor_of(word: str) -> str:
    """Return the processor in a target as ROCm's builds spell it, such as `GFX90A:xnack-`."""
    return word.lower().partition(":")[0].partition("-xnack")[0]


def members_of(names: Iterable[str]) -> set[str]:
    """Return the architectures that these targets run on. An unknown target stands for itself."""
    members: set[str] = set()
    for name in names:
        members.update(TARGETS[name].members if name in TARGETS else [name])
    return members


def format_features(variants: Iterable[str]) -> str:
    """Return the variants' feature settings for a message, such as `xnack+ or xnack-`."""
    names = [variant or "any" for variant in variants]
    return " or ".join(names) if names else "any"
