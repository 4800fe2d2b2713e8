"""The base of the HIP and assembly adapters, which pass a row's fields to clang as macros."""

import os
import re
from dataclasses import replace
from pathlib import Path

from krepro.common import Json
from krepro.common.cells import has_decimal_comma
from krepro.common.inputs import Kind, files_of
from krepro.common.quirks import Quirk
from krepro.common.requests import RequestGroup, Row
from krepro.worker.adapters import Accepted, Adapter
from krepro.worker.errors import RefusedError
from krepro.worker.imports import Importer
from krepro.worker.isolation import run_compiler
from krepro.worker.observation.access_log import AccessLog
from krepro.worker.spec import require_plain_number

_EMBED_DIRECTIVE = re.compile(rb"#\s*embed|\.incbin", re.IGNORECASE)
_DEFINE_FLAG = re.compile(r"(?<!\S)-D ?(\w+)")
_DEFINE_DIRECTIVE = re.compile(r"^#define (\w+)(.*)$", re.MULTILINE)
_COMPILATION_DIR_FLAGS = ("-fdebug-compilation-dir", "-ffile-compilation-dir")


class ClangAdapter(Adapter):
    """The base class for producers whose source clang compiles.

    All paths are relative to the workspace's root, so that no path of this machine reaches an object.
    """

    def prepare(self, group: RequestGroup, importer: Importer) -> None:
        self._target = group.target
        self._source = os.path.relpath(f"{group.op_folder}/{group.settings['source']}")
        self._include_folders = [os.path.dirname(self._source)]
        for folder in group.settings.get("include_path", ()):
            self._include_folders.append(os.path.relpath(f"{group.op_folder}/{folder}"))
        self._options: list[str] = group.settings.get("options", [])
        self._with_line_tables = group.with_line_tables
        if group.with_line_tables:
            kept = [flag for flag in self._options if not flag.startswith(_COMPILATION_DIR_FLAGS)]
            self._options = [*kept, "-gline-tables-only"]
        self._drops_settings = Quirk.DROPPED_SETTINGS in group.quirks
        self._include_flags = [f"-I{folder}" for folder in self._include_folders]
        self._libraries = group.libraries
        if "hip_headers" in self._libraries:
            self._include_flags += ["-isystem", self._libraries["hip_headers"]]
        for key, folder in self._libraries.items():
            self._include_flags += [f"-ffile-prefix-map={folder}={key}"]

    def accept(self, row: Row) -> Accepted:
        macros = {}
        for key, value in row.values.items():
            if not row.is_recorded:
                self.check_field(key, value)
                require_plain_number(key, row.cells.get(key, ""), value)
                _require_no_decimal_comma(key, row.cells.get(key, ""))
            macros[key] = int(bool(value)) if isinstance(value, bool | None) else value
        return Accepted(macros, row.values, row.values)

    def drop_irrelevant(self, log: AccessLog) -> AccessLog:
        """Drop line endings from the inputs, since clang ignores them unless it embeds or hashes a file."""
        if self._describes_files_exactly():
            return log
        if any(_EMBED_DIRECTIVE.search(Path(file).read_bytes()) for file in files_of(log.inputs)):
            return log
        exact = {item for item in log.inputs if item.kind is Kind.EXACT}
        return replace(log, inputs=log.inputs - exact)

    def _describes_files_exactly(self) -> bool:
        """Return whether the debug information has the text or the checksum of a source file."""
        return self._has_debug_info() or any("-debug" in flag for flag in self._options)

    def _has_debug_info(self) -> bool:
        return any(flag.startswith("-g") and flag != "-g0" for flag in self._options)

    def check_field(self, key: str, value: object) -> None:
        """Raise RefusedError if a row's field cannot become a macro."""
        if not key.isidentifier() or isinstance(value, dict | list) or "\n" in str(value):
            raise RefusedError(f"{key} becomes a macro, so it needs a C name and a plain value")

    def source_flags(self, macros: Json) -> list[str]:
        """Return the flags with which clang reads the source: folders, `options` and macros.

        Clang searches only the op's own folders and the toolchain's libraries, so it never finds a
        host's header.
        """
        flags = ["-nostdinc", "-Werror=date-time", *self._include_flags, *self._options]
        return flags + [f"-D{key}={value}" for key, value in macros.items()]

    def preprocess(self, flags: list[str], macros: Json, other_fields: Json | None = None) -> Path:
        """Preprocess the source with these macros, and return the path of the output.

        `other_fields` are not macros, but the source must not have macros that contradict them.
        """
        output = self._tools.private_folder() / "preprocessed"
        option_macros = set(_DEFINE_FLAG.findall(" ".join(self._options)))
        set_twice = option_macros & macros.keys()
        if set_twice and not self._drops_settings:
            raise RefusedError(f"{min(set_twice)} is set by the row and by `options`; keep one")
        flags = [*flags, *self.source_flags(macros)]
        flags += ["-E"] if self._keeps_line_markers() else ["-E", "-P"]

        def run() -> bytes:
            self._tools.run("clang", *flags, "-o", output, "--", self._source)
            return output.read_bytes()

        text = run_compiler(run)
        given = option_macros | macros.keys()
        if (given or other_fields) and not self._drops_settings:
            _require_unchanged_macros(self._list_definitions(flags), given, other_fields or {})
        if self._keeps_line_markers():
            for key, folder in self._libraries.items():
                text = text.replace(f'"{folder}/'.encode(), f'"{key}/'.encode())
            output.write_bytes(text)
        return output

    def _list_definitions(self, flags: list[str]) -> list[tuple[str, str]]:
        """Return the name and the rest of each macro definition that the preprocessor meets."""
        output = self._tools.private_folder() / "definitions"
        self._tools.run("clang", *flags, "-w", "-dD", "-o", output, "--", self._source)
        found = _DEFINE_DIRECTIVE.findall(output.read_text(errors="replace"))
        return [(name, value.rstrip()) for name, value in found]

    def _keeps_line_markers(self) -> bool:
        """Return whether to keep line markers, so that debug information names the real sources.

        Under recipe 1, an op that sets its own compilation directory is compiled without the markers
        even with `-g`. Such objects are recorded, so that has to stay.
        """
        sets_directory = any(flag.startswith(_COMPILATION_DIR_FLAGS) for flag in self._options)
        return self._has_debug_info() and not sets_directory


def _require_unchanged_macros(
    definitions: list[tuple[str, str]], given: set[str], other_fields: Json
) -> None:
    """Refuse a source whose macro has another value than op.yaml gives to the same name."""
    first_values: dict[str, str] = {}
    for name, rest in definitions:
        value, has_parameters = rest.strip(), rest.startswith("(")
        if name in other_fields and not has_parameters and value != str(other_fields[name]):
            raise RefusedError(
                f"{name} fills a slot of `kernel`, and so does not change the macro {name}, which is "
                f"{value}; write {name} without braces in `kernel`, so that it becomes a macro"
            )
        if name in given and value != first_values.setdefault(name, value):
            raise RefusedError(
                f"the source defines {name} again, which overrides the value in op.yaml; "
                f"put that definition under `#ifndef {name}`"
            )


def _require_no_decimal_comma(key: str, cell: str) -> None:
    """Refuse a cell such as `1,5`, since a macro has no type to say if it is one number or two."""
    if has_decimal_comma(cell):
        raise RefusedError(
            f"{key} is {cell}, which may be one number or two; "
            f"write {cell.replace(',', '.')} or `{cell.replace(',', ', ')}`"
        )
