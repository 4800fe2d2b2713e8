"""Why a worker gives up on an object."""


class BuildError(Exception):
    """An object cannot be built, for a reason that needs no traceback."""


class RefusedError(BuildError):
    """The op's own spec class or support predicate rejects a row."""


class UnsupportedError(RefusedError):
    """The predicate says no to a row that is otherwise sound. A sweep may skip such a row."""
