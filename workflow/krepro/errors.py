"""Defines the errors that end a command. A problem that a check reports is a finding instead."""

import errno

_REPAIRS_BY_ERRNO: dict[int | None, str] = {
    errno.ENOSPC: "free some space and run it again",
    errno.EDQUOT: "free some space and run it again",
    errno.EACCES: "check its permissions",
    errno.EROFS: "use a folder that can be written",
}


class KreproError(Exception):
    """An error in the usage, the configuration or the environment.

    The message names the file, the cause and the repair.
    """

    exit_code = 2


class CheckFailedError(KreproError):
    """An error for a command that ran correctly, and found a fault in what it checked."""

    exit_code = 1


class CouldNotCheckError(KreproError):
    """An error for a comparison that could not be made, and so neither passed nor failed."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"could not check: {cause}")
        self.facts = {"verdict": "unchecked"}  # extra keys for the `--json` output


class NewerFormatError(KreproError):
    """An error for a file that a later release of krepro wrote.

    It is not a `FormatError`, because krepro rewrites damaged records, and rewriting a newer file
    would lose data.
    """

    def __init__(self, where: str, found: object, known: int) -> None:
        super().__init__(
            f"{where}: format version {found} is newer than this krepro reads ({known}); "
            "upgrade krepro"
        )


class FormatError(KreproError, ValueError):
    """An error for data that does not follow its format."""

    @property
    def cause_and_repair(self) -> tuple[str, str]:
        """The two parts of a message of the form `CAUSE; REPAIR`. The repair may be empty."""
        cause, _, repair = str(self).partition("; ")
        return cause, repair


def explain(error: KreproError | OSError) -> str:
    """Return the message to show for an error. For an `OSError`, add the file and a repair."""
    if isinstance(error, KreproError):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    repair = _REPAIRS_BY_ERRNO.get(error.errno, "check the path")
    return f"{place}{error.strerror or error}; {repair}"
