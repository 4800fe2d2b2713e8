"""The faults of earlier releases that can have shaped an object's bytes.

The reader of an old lock marks its objects with them. A regeneration compiles a marked object once
more, and a rebuild repeats the fault, so that it gets the recorded bytes.
"""

import enum


class Quirk(enum.StrEnum):
    """One way in which an earlier release compiled differently."""

    FIRST_LAUNCHER_ONLY = "first-launcher-only"  # a FlyDSL builder was stopped at its launcher
    IGNORED_BUILDER_ERROR = "ignored-builder-error"  # if it came after a launcher
    DROPPED_SETTINGS = "dropped-settings"  # such as LLVM options around a launcher
    SAW_THE_HOST = "saw-the-host"  # its files, programs, clock and network
    CACHED_BY_IR = "cached-by-ir"  # under a cache key that left out the state of the process


Quirks = frozenset[Quirk]

NO_QUIRKS: Quirks = frozenset()
