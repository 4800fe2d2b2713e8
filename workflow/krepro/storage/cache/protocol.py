"""The messages between `shared.py` and its child process, `transfer.py`."""

import enum
from typing import NamedTuple

from krepro.storage.cache.entries import Version
from krepro.storage.cache.settings import WRITE_VARIABLE

READY = -1  # the number of the child's first answer, which says that it has loaded its libraries


class Action(enum.Enum):
    """What to do with an entry."""

    READ = enum.auto()
    ADD = enum.auto()  # add a version, and keep those that other writers have stored
    REMOVE = enum.auto()


class Request(NamedTuple):
    """An action on one entry of the shared cache."""

    number: int
    action: Action
    kind: str
    key: str
    version: Version | None = None


class Trouble(NamedTuple):
    """Why a request failed. The text continues "the shared cache", and ends with a repair."""

    text: str
    is_fatal: bool = False  # whether further requests are pointless


class Answer(NamedTuple):
    """The outcome of a request."""

    number: int
    versions: tuple[Version, ...] = ()
    trouble: Trouble | None = None


def damaged(key: str) -> Trouble:
    """Return the trouble of an entry that cannot be read."""
    repair = " ".join(removal_words(key))
    return Trouble(f"has a damaged entry, which was ignored; run `{repair}`")


def removal_words(key: str) -> tuple[str, ...]:
    """Return the words of the command that removes an entry from both caches."""
    return f"{WRITE_VARIABLE}=1", "krepro", "cache", "--remove", key
