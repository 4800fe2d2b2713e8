"""What HIP and assembly sources share: the pinned clang, with a row's fields as macros."""

import os
import re
from pathlib import Path
from typing import Any

from krepro.worker.adapters import Compiler
from krepro.worker.inputs import InputRecorder
from krepro.worker.isolation import generate_checked
from krepro.worker.protocol import Group, Json, RefusedError

# Device-only compiles write no dependency file, but the preprocessor marks each file that it enters.
_LINE_MARKER = re.compile(rb'^# 1 "([^<].*)"', re.MULTILINE)


class NativeCompiler(Compiler):
    """Paths are relative to the workspace's root, so that none of this machine's reach an object."""

    def prepare(self, group: Group, inputs: InputRecorder) -> None:
        settings, self._inputs, self._target = group["settings"], inputs, group["target"]
        self._source = os.path.relpath(f"{group['folder']}/{settings['source']}")
        declared = [
            os.path.relpath(f"{group['folder']}/{each}")
            for each in settings.get("include_path", ())
        ]
        self._folders = [os.path.dirname(self._source), *declared]
        self._options: list[str] = settings.get("options", [])
        self._search = [f"-I{folder}" for folder in self._folders]
        if headers := group["pins"].get("hip_headers"):
            self._search += ["-isystem", headers, f"-ffile-prefix-map={headers}=hip_headers"]
        inputs.track(self._folders)

    def accept(self, fields: Json) -> tuple[Any, Json]:
        for key, value in fields.items():
            if not key.isidentifier() or isinstance(value, dict | list) or "\n" in str(value):
                raise RefusedError(f"{key} becomes a macro, so it needs a C name and a plain value")
        return {
            key: int(bool(value)) if isinstance(value, bool | None) else value
            for key, value in fields.items()
        }, fields

    def preprocess(self, flags: list[str], macros: Json) -> Path:
        """Host headers can never be found: only the op's own folders are searched."""
        output = self._tools.private_folder() / "preprocessed"
        flags = [*flags, "-nostdinc", "-Werror=date-time", *self._search, *self._options]
        flags += [f"-D{key}={value}" for key, value in macros.items()]

        def run(*action: str) -> bytes:
            self._tools.run("clang", *flags, *action, "-o", output, "--", self._source)
            return output.read_bytes()

        # The files are hashed before they are read for good, and again at the end.
        for spelt in dict.fromkeys(_LINE_MARKER.findall(generate_checked(lambda: run("-E")))):
            self.note_included(os.fsdecode(spelt.decode("unicode_escape").encode("latin-1")))
        generate_checked(lambda: run("-E", "-P"))
        return output

    def note_included(self, path: str) -> None:
        """A new file of the same name, earlier in the search, would be included instead."""
        self._inputs.note(path)
        for position, folder in enumerate(self._folders):
            if not os.path.relpath(path, folder).startswith("../"):
                for earlier in self._folders[:position]:
                    self._inputs.note(os.path.join(earlier, os.path.relpath(path, folder)))
