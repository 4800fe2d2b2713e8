"""Assembly sources. In `.s` a row's fields are symbols; in `.S` they are preprocessor macros."""

import os
import re
from pathlib import Path
from typing import Any

from krepro.worker.adapters import Traced
from krepro.worker.adapters.native import NativeCompiler
from krepro.worker.protocol import BuildError, source_digest

_INCLUDE = re.compile(
    rb'^[ \t]*(?:[\w.$]+:[ \t]*)?\.(include|incbin)[ \t]+"([^"]+)"', re.MULTILINE | re.I
)


class Adapter(NativeCompiler):
    def trace(self, spec: Any) -> Traced:
        source, options = Path(self._source), ["-x", "assembler", *self._options]
        if source.suffix == ".S":
            target = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={self._target}", "-nogpulib"]
            source = self.preprocess(target, spec)
        else:
            options += [
                f"-Wa,-defsym,{key}={value}" for key, value in spec.items() if type(value) is int
            ]
        content = source.read_bytes()
        included: dict[str, str] = {}
        self._follow(content, included)
        key = {"source": source_digest(content), "included": included, "options": options}
        flags = [*options, *(f"-I{folder}" for folder in self._folders)]
        return Traced(key, lambda: self._tools.compile_and_link(source, self._target, flags))

    def _follow(self, content: bytes, included: dict[str, str]) -> None:
        """The assembler lists no dependencies, so look where it does: here, then in each folder."""
        for directive, spelt in _INCLUDE.findall(content):
            name = os.fsdecode(spelt)
            if "\\" in name:
                raise BuildError(
                    f"the included name {name!r} is built by a macro, so it cannot be tracked"
                )
            for path in (name, *(os.path.join(folder, name) for folder in self._folders)):
                self._inputs.note(path)
                if os.path.isfile(path):
                    if name not in included:
                        found = Path(path).read_bytes()
                        included[name] = source_digest(found)
                        self._follow(found if directive.lower() == b"include" else b"", included)
                    break
