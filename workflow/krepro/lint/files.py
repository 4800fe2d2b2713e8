"""Lint files and folders that belong to no workspace: code objects, bundles and kpack archives."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from krepro.common.digests import sha256
from krepro.errors import FormatError
from krepro.formats import bundle, code_object, kpack
from krepro.lint.runs import Request, Result, check_all
from krepro.lint.summary import LintSummary, finding_for
from krepro.lint.violation import unreadable
from krepro.model.finding import Code, Finding
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice
from krepro.storage.source_tree import OBJECT_SUFFIXES, list_tree, read_object_file

_SUFFIXES = (*OBJECT_SUFFIXES, ".kpack")
_HEAD_BYTES = 64


class _Label(NamedTuple):
    """Where an object came from."""

    file_number: int
    path: str
    entry: str | None = None  # of an archive


def lint_files(paths: Sequence[str], jobs: int | None, progress: Progress) -> LintSummary:
    """Check the given files, and every code object, bundle and archive below the given folders."""
    summary = LintSummary()
    files: dict[str, None] = {}
    for path in paths:
        found = _files_to_check(path, summary)
        files |= dict.fromkeys(found)
        if not found:
            advice = Advice("name a folder that has code objects, or run `dvc pull` first")
            summary.findings.append(
                Finding(Code.NOTHING_TO_CHECK, path, "holds no code object", advice)
            )

    for label, result in check_all(_read_objects(list(files)), jobs):
        event = summary.count(result)
        for violation in result.violations:
            summary.findings.append(finding_for(violation, label.path, label.entry))
        name = f"{label.path} {label.entry}" if label.entry else label.path
        progress(Step(label.file_number, len(files), event, name, bool(result.violations)))
    return summary


def _files_to_check(path: str, summary: LintSummary) -> list[str]:
    """Return a file itself, or the files of a folder whose name or content says that they hold code."""
    if not os.path.isdir(path):
        return [path]
    files = []
    for name, file in list_tree(Path(path)).items():
        if name.lower().endswith(_SUFFIXES) or _may_hold_code(file):
            files.append(os.path.join(path, name))
        else:
            summary.ignored_files += 1
    return files


def _may_hold_code(file: Path) -> bool:
    if not file.is_file():
        return False
    try:
        with file.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
    except OSError:
        return True  # Reading it again gives the finding.
    return bundle.is_bundle(head) or head.startswith(kpack.MAGIC) or code_object.is_for_amdgpu(head)


def _read_objects(files: list[str]) -> Iterator[tuple[_Label, Request | Result]]:
    """Yield a request for each object of the files, or a result that says why one cannot be read."""
    for number, path in enumerate(files, start=1):
        try:
            content = read_object_file(Path(path))
            archive = kpack.read(content) if content.startswith(kpack.MAGIC) else None
            if archive and not archive.entries:
                raise FormatError("is an archive with no object")
        except FormatError as error:
            yield _Label(number, path), Result([unreadable(str(error))])
            continue
        except OSError as error:
            yield _Label(number, path), Result([unreadable(f"{error.strerror}; check the file")])
            continue

        if archive is None:
            yield _Label(number, path), Request(sha256(content), content)
            continue
        for entry in archive.entries.values():
            name = f"{entry.key} for {entry.arch}" if len(archive.arches) > 1 else entry.key
            yield _Label(number, path, name), _read_entry(archive, entry)


def _read_entry(archive: kpack.Archive, entry: kpack.Entry) -> Request | Result:
    try:
        content = archive.extract(entry)
    except FormatError as error:
        return Result([unreadable(f"the archive {error}; pack it again")])
    return Request(sha256(content), content)
