"""What HIP and assembly sources share: the toolchain's clang, with a row's fields as macros."""

import os
import re
from dataclasses import replace
from pathlib import Path

from krepro.common import Json
from krepro.common.cells import has_decimal_comma
from krepro.common.inputs import Kind, files_of
from krepro.common.orders import Group, Row
from krepro.common.quirks import Quirk
from krepro.worker.adapters import Accepted, Adapter
from krepro.worker.errors import RefusedError
from krepro.worker.imports import Importer
from krepro.worker.isolation import generate_checked
from krepro.worker.observation.seen import Seen
from krepro.worker.spec import require_plain_number

_EMBEDS = re.compile(rb"#\s*embed|\.incbin", re.IGNORECASE)
_OPTION = re.compile(r"(?<!\S)-D ?(\w+)")
_DEFINITION = re.compile(r"^#define (\w+)(.*)$", re.MULTILINE)
_OWN_PLACE = ("-fdebug-compilation-dir", "-ffile-compilation-dir")


class ClangAdapter(Adapter):
    """The shared part of producers whose source is clang's.

    Paths are relative to the workspace's root, so that none of this machine's reach an object.
    """

    def prepare(self, group: Group, importer: Importer) -> None:
        self._target = group.target
        self._source = os.path.relpath(f"{group.op_folder}/{group.settings['source']}")
        self._folders = [os.path.dirname(self._source)]
        for folder in group.settings.get("include_path", ()):
            self._folders.append(os.path.relpath(f"{group.op_folder}/{folder}"))
        self._options: list[str] = group.settings.get("options", [])
        self._drops_settings = Quirk.DROPPED_SETTINGS in group.quirks
        self._search = [f"-I{folder}" for folder in self._folders]
        self._headers = group.libraries.get("hip_headers")
        if self._headers:
            self._search += ["-isystem", self._headers]
            self._search += [f"-ffile-prefix-map={self._headers}=hip_headers"]

    def accept(self, row: Row) -> Accepted:
        macros = {}
        for key, value in row.values.items():
            if not row.is_recorded:
                self.check_field(key, value)
                require_plain_number(key, row.cells.get(key, ""), value)
                _require_no_decimal_comma(key, row.cells.get(key, ""))
            macros[key] = int(bool(value)) if isinstance(value, bool | None) else value
        return Accepted(macros, row.values, row.values)

    def relevant(self, seen: Seen) -> Seen:
        """Clang takes both kinds of line ending alike, except in a file that it embeds."""
        exact = {each for each in seen.inputs if each.kind is Kind.EXACT}
        if any(_EMBEDS.search(Path(file).read_bytes()) for file in files_of(seen.inputs)):
            return seen
        return replace(seen, inputs=seen.inputs - exact)

    def check_field(self, key: str, value: object) -> None:
        if not key.isidentifier() or isinstance(value, dict | list) or "\n" in str(value):
            raise RefusedError(f"{key} becomes a macro, so it needs a C name and a plain value")

    def preprocess(self, flags: list[str], macros: Json) -> Path:
        """Host headers can never be found: only the op's own folders are searched."""
        output = self._tools.private_folder() / "preprocessed"
        flags = [*flags, "-nostdinc", "-Werror=date-time", *self._search, *self._options]
        flags += [f"-D{key}={value}" for key, value in macros.items()]
        of_the_options = set(_OPTION.findall(" ".join(self._options)))
        given = of_the_options | macros.keys()
        if not self._drops_settings and (both := of_the_options & macros.keys()):
            raise RefusedError(f"{min(both)} is set by the row and by `options`; keep one")
        flags += ["-E"] if self._keeps_lines() else ["-E", "-P"]

        def run() -> bytes:
            self._tools.run("clang", *flags, "-o", output, "--", self._source)
            return output.read_bytes()

        text = generate_checked(run)
        if given and not self._drops_settings:
            self._require_unchanged_macros(given, flags)
        if self._headers and self._keeps_lines():
            output.write_bytes(text.replace(f'"{self._headers}/'.encode(), b'"hip_headers/'))
        return output

    def _require_unchanged_macros(self, given: set[str], flags: list[str]) -> None:
        """Refuse a source that gives a macro of the row, or of `options`, another value."""
        output = self._tools.private_folder() / "definitions"
        self._tools.run("clang", *flags, "-w", "-dD", "-o", output, "--", self._source)
        values: dict[str, str] = {}
        for name, value in _DEFINITION.findall(output.read_text(errors="replace")):
            if name in given and values.setdefault(name, value.strip()) != value.strip():
                raise RefusedError(
                    f"the source defines {name} again, which overrides the value in op.yaml; "
                    f"put that definition under `#ifndef {name}`"
                )

    def _keeps_lines(self) -> bool:
        """Debug information then names the sources' own files and lines.

        An op that sets the compilation's folder itself was reproducible with `-g` under recipe 1
        without them, so it stays that way.
        """
        has_debug_info = any(each.startswith("-g") and each != "-g0" for each in self._options)
        return has_debug_info and not any(each.startswith(_OWN_PLACE) for each in self._options)


def _require_no_decimal_comma(key: str, cell: str) -> None:
    """A macro has no type that could say which is meant."""
    if has_decimal_comma(cell):
        raise RefusedError(
            f"{key} is {cell}, which may be one number or two; "
            f"write {cell.replace(',', '.')} or `{cell.replace(',', ', ')}`"
        )
