"""The errors that end a command. Problems that a check reports are findings instead."""


class KreproError(Exception):
    """Bad usage, configuration or environment. The message names the file, cause and repair."""

    exit_code = 2


class CheckFailedError(KreproError):
    """The command was sound, but what it looked at is not."""

    exit_code = 1


class NewerFormatError(KreproError):
    """A later krepro wrote this file. It is never "repaired": that would lose what it holds."""

    def __init__(self, where: str, found: object, known: int) -> None:
        super().__init__(
            f"{where}: format version {found} is newer than this krepro reads ({known}); "
            "upgrade krepro"
        )


class FormatError(KreproError, ValueError):
    """Bytes that do not follow their format."""
