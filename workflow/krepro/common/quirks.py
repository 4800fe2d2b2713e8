"""The bugs of earlier releases that may have affected an object's bytes.

The objects of an old lock are marked with these quirks when the lock is read. A regeneration
compiles a marked object again. A rebuild repeats the bug, so that it gets the recorded bytes.
"""

import enum


class Quirk(enum.StrEnum):
    """One way in which an earlier release compiled differently."""

    FIRST_LAUNCHER_ONLY = "first-launcher-only"  # a FlyDSL builder was stopped at its launcher
    IGNORED_BUILDER_ERROR = "ignored-builder-error"  # an error after a launcher was ignored
    DROPPED_SETTINGS = "dropped-settings"  # settings around a launcher, such as LLVM options
    SAW_THE_HOST = "saw-the-host"  # the host's files, programs, clock and network were visible
    CACHED_BY_IR = "cached-by-ir"  # the cache key left out the state of the process
    DOUBLED_FOLDER = "doubled-folder"  # FlyDSL's line tables named a source's folder twice


Quirks = frozenset[Quirk]

NO_QUIRKS: Quirks = frozenset()
