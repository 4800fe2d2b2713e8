"""The compile's side: ask what has been seen.

A message to the observer is a call on a path that exists nowhere. It is answered in order with all
other calls, from whichever thread or process sends it.
"""

import os
import pickle
from typing import Protocol

from krepro.worker.errors import BuildError
from krepro.worker.observation.area import Area
from krepro.worker.observation.calls import Use
from krepro.worker.observation.notebook import Notebook
from krepro.worker.observation.seen import Seen

MESSAGES = "/proc/krepro/"
ATTACH = f"{MESSAGES}attach"
CLOSE_NOTEBOOK = f"{MESSAGES}close"
# A seed for the random bytes follows each of these two.
BEGIN_THE_IMPORT = f"{MESSAGES}begin-import/"
BEGIN_AN_OBJECT = f"{MESSAGES}begin-object/"
# Each says how the thread that sends it opens its next file.
OPENS_TEXT = f"{MESSAGES}text"
OPENS_BYTES = f"{MESSAGES}bytes"
EXISTS_ON_THE_HOST = f"{MESSAGES}exists"  # a path follows
NOTE_IMPORT = f"{MESSAGES}import"


class Watch(Protocol):
    """What a compile can ask of whoever watches it."""

    def note_import(self, module: str) -> None:
        """Say that a folder was asked for a module, given as `/folder/name`."""

    def take(self) -> Seen:
        """What has been seen since the last time."""


class Observed:
    """A watch with an observer behind it."""

    def __init__(self, report: int) -> None:
        self._report = report

    def note_import(self, module: str) -> None:
        send(NOTE_IMPORT + module)

    def take(self) -> Seen:
        if not os.access(CLOSE_NOTEBOOK, os.F_OK):
            raise BuildError("its inputs could not be read again; check their permissions")
        seen: Seen = pickle.loads(os.pread(self._report, os.fstat(self._report).st_size, 0))
        return seen


class Blind:
    """A watch for where observing is not allowed. It guesses the imports and the op's own files."""

    def __init__(self, area: Area, own_folders: list[str], reason: str) -> None:
        self._area = area
        self._reason = reason
        self._notebook = Notebook(area)
        for folder in own_folders:
            self._note_files(folder)

    def note_import(self, module: str) -> None:
        self._notebook.note_import(module)

    def take(self) -> Seen:
        notebook = self._notebook
        self._notebook = Notebook(self._area)
        notebook.blindness = self._reason
        return notebook.close()

    def _note_files(self, folder: str) -> None:
        for parent, folders, files in os.walk(folder):
            folders[:] = [name for name in folders if self._note(parent, name)]
            for name in files:
                self._note(parent, name)

    def _note(self, parent: str, name: str) -> bool:
        is_an_editors = name.startswith(".") or name.endswith("~")
        return not is_an_editors and bool(self._notebook.note(f"{parent}/{name}", Use.LOOK))


def send(message: str) -> None:
    """Tell the observer something. With no observer, nothing happens."""
    os.access(message, os.F_OK)


def write_report(report: int, seen: Seen) -> None:
    os.ftruncate(report, 0)
    os.pwrite(report, pickle.dumps(seen), 0)
