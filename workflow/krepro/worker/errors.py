"""The errors with which a worker fails an object."""


class BuildError(Exception):
    """An object cannot be built. The message explains why, so no traceback is needed."""


class RefusedError(BuildError):
    """The op's own spec class or support predicate rejects a row."""


class UnsupportedError(RefusedError):
    """The predicate rejects a row that is otherwise valid. A sweep may skip such a row."""
