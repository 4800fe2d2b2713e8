"""Lint files and folders that belong to no workspace: code objects, and all that can hold them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from krepro.common.digests import sha256
from krepro.lint.runs import Request, Result, check_all
from krepro.lint.summary import LintSummary, finding_for
from krepro.lint.violation import ViolationKind, unreadable, unreadable_part
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding
from krepro.model.inner_code import Unread
from krepro.model.left_out import LeftOut
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice
from krepro.storage.container_reader import TooLargeError
from krepro.storage.containers import find_files_with_code, read_code
from krepro.storage.source_tree import NotFetchedError, list_tree


class _Label(NamedTuple):
    """Where an object came from."""

    file_number: int
    path: str
    member: str | None  # its name within the file


def lint_files(
    paths: Sequence[str], filters: Filters, jobs: int | None, progress: Progress
) -> LintSummary:
    """Check the code objects in the given files, and in all files below the given folders."""
    summary = LintSummary()
    files_by_path = {path: _files_to_check(path, summary.left_out) for path in paths}
    files = list(dict.fromkeys(file for found in files_by_path.values() for file in found))
    reader = _Reader(filters, summary.left_out)

    checked_files = set()
    for label, result in check_all(reader.requests(files), jobs):
        checked_files.add(label.path)
        event = summary.count(result)
        for violation in result.violations:
            summary.findings.append(finding_for(violation, label.path, label.member))
        name = f"{label.path} {label.member}" if label.member else label.path
        progress(Step(label.file_number, len(files), event, name, bool(result.violations)))

    for path, found in files_by_path.items():
        if checked_files.isdisjoint(found):
            summary.findings.append(_nothing_to_check(path, filters))
    if checked_files:
        filters.require_known_names(reader.names)
    return summary


def _files_to_check(path: str, left_out: LeftOut) -> list[str]:
    """Return a file itself, or the files of a folder that may hold code."""
    if not os.path.isdir(path):
        return [path]
    names = find_files_with_code(list_tree(Path(path)), left_out)
    return [os.path.join(path, name) for name in names]


def _nothing_to_check(path: str, filters: Filters) -> Finding:
    if filters.flags:
        message = f"holds no kernel within `{' '.join(filters.flags)}`"
        return Finding(Code.NOTHING_TO_CHECK, path, message, Advice("select more"))
    advice = Advice("name a file or a folder that has GPU code, or run `dvc pull` first")
    return Finding(Code.NOTHING_TO_CHECK, path, "holds no code object with a kernel", advice)


@dataclass
class _Reader:
    """Turns the selected objects of files into requests."""

    filters: Filters
    left_out: LeftOut
    names: set[str] = field(default_factory=set)  # of all objects that `--names` could select

    def requests(self, files: list[str]) -> Iterator[tuple[_Label, Request | Result]]:
        """Yield a request for each object, or a result that says why a part cannot be read."""
        arches = self.filters.wanted_arches
        for number, path in enumerate(files, start=1):
            try:
                for name, work in self._read(path, arches):
                    yield _Label(number, path, name or None), work
            except (NotFetchedError, TooLargeError) as error:
                yield _Label(number, path, None), Result([unreadable(str(error))])

    def _read(self, path: str, arches: Sequence[str]) -> Iterator[tuple[str, Request | Result]]:
        for found in read_code(Path(path), self.left_out, arches):
            # `--names` cannot tell what an unread part holds, and so does not hide one.
            if isinstance(found, Unread):
                violation = unreadable_part(found.cause, found.repair)
                if not found.is_damaged:
                    violation = violation._replace(
                        kind=ViolationKind.NOT_CHECKED, rule="unsupported-format"
                    )
                yield found.name, Result([violation])
                continue
            for name, content in found.variants:
                self.names.add(name or os.path.basename(path))
                if self.filters.includes_name(name or os.path.basename(path)):
                    yield name, Request(sha256(content), content)
                else:
                    self.left_out.not_selected += 1
