"""The errors that end a command. Problems that a check reports are findings instead."""

import errno


class KreproError(Exception):
    """Bad usage, configuration or environment. The message names the file, cause and repair."""

    exit_code = 2


class CheckFailedError(KreproError):
    """The command was sound, but what it looked at is not."""

    exit_code = 1


class CouldNotCheckError(KreproError):
    """A comparison could not be made, so its subject is neither right nor wrong."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"could not check: {cause}")
        self.facts = {"verdict": "unchecked"}


class NewerFormatError(KreproError):
    """A later krepro wrote this file. It is never "repaired": that would lose what it holds."""

    def __init__(self, where: str, found: object, known: int) -> None:
        super().__init__(
            f"{where}: format version {found} is newer than this krepro reads ({known}); "
            "upgrade krepro"
        )


class FormatError(KreproError, ValueError):
    """Bytes that do not follow their format."""


def explain(error: KreproError | OSError) -> str:
    if isinstance(error, KreproError):
        return str(error)
    repairs = {
        errno.ENOSPC: "free some space and run it again",
        errno.EDQUOT: "free some space and run it again",
        errno.EACCES: "check its permissions",
        errno.EROFS: "use a folder that can be written",
    }
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}; {repairs.get(error.errno or 0, 'check the path')}"
