"""Run `krepro verify`: check a release's folder with nothing but its own files and a public key.

The statements vouch for everything else. `SHA256SUMS` is checked, but never believed.
"""

import hashlib
import itertools
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from krepro.audit.attestations import signing
from krepro.common.digests import sha256
from krepro.errors import FormatError, KreproError
from krepro.formats import sha256sums
from krepro.model.finding import Code, Finding, errors_in, warning
from krepro.model.repairs import Advice
from krepro.release import layout, sbom_reader, statements
from krepro.release.contents import TarballChecker
from krepro.release.regular_files import open_regular, read_regular, require_size
from krepro.release.results import Check, Result
from krepro.release.sbom_reader import Sbom
from krepro.release.statements import Release, SignatureError, Statement

MAX_FILES = 400
_MOST_SUMS_BYTES = 1 << 20
_FETCH_AGAIN = Advice("get the release again from its publisher, into an empty folder")
_CHECK_THE_KEY = Advice(
    "check that the key is the publisher's, and if it is, do not use these files"
)


@dataclass
class Verified:
    """The result of verifying a release. Nothing in it can be relied on if it has an error."""

    findings: list[Finding] = field(default_factory=list)
    release: Release | None = None
    statements: dict[str, Statement] = field(default_factory=dict)  # of the checked architectures
    sizes: dict[str, int] = field(default_factory=dict)  # of each file in their tarballs, by place
    # For each object, by its path: the checks that it did not simply pass.
    exceptions: dict[str, list[tuple[Check, Result]]] = field(default_factory=dict)

    @property
    def left_out(self) -> list[str]:
        """The architectures of the release that were not checked."""
        arches = self.release.arches if self.release else ()
        return [arch for arch in arches if arch not in self.statements]


def verify(folder: Path, public_key: Path | None, arches: Sequence[str] = ()) -> Verified:
    """Check every file of a release, or only those of `arches`, which need not have the others.

    With `public_key`, that key must have signed every statement.
    """
    if not folder.is_dir():
        raise KreproError(f"{folder}: is not a folder; name the folder that holds {layout.SUMS}")
    key = signing.load_public_key(public_key) if public_key else None
    result = _Verifier(folder, key, arches).run()
    if key is None and result.release and not errors_in(result.findings):
        if result.release.key_id is None:
            message = "is not signed, so anyone could have made these files"
            advice = Advice("ask the publisher for a signed release")
        else:
            message = "is signed, but without a key anyone could have made these files"
            advice = Advice("add `--key PUBLIC.pem`, with the publisher's key")
        result.findings.append(warning(Code.RELEASE_UNVERIFIED, str(folder), message, advice))
    return result


class _Verifier:
    """One verification of one folder."""

    def __init__(self, folder: Path, key: Any, arches: Sequence[str]) -> None:
        self._folder = folder
        self._key = key
        self._asked = arches
        self._result = Verified()
        self._digests: dict[str, str] = {}  # what `SHA256SUMS` must say, by file name
        self._tarballs = TarballChecker()
        with os.scandir(folder) as entries:
            self._names = {entry.name for entry in itertools.islice(entries, MAX_FILES + 1)}

    def run(self) -> Verified:
        result = self._result
        if len(self._names) > MAX_FILES:
            self._report(Code.RELEASE_EXTRA, "", f"has more than {MAX_FILES} files")
            return result
        present = sorted(set(filter(None, map(layout.arch_of, self._names))))
        read = self._read_statements([arch for arch in present if self._is_asked(arch)])
        if not read:
            self._report_no_statement(present)
            return result
        # If statements of two releases are mixed, the fewer ones are taken to be out of place.
        ((release, _),) = Counter(one.release for one in read.values()).most_common(1)
        result.release = release
        for arch, statement in read.items():
            if statement.release == release:
                result.statements[arch] = statement
            else:
                self._report_other_release(statement, release)

        self._check_names(release)
        self._check_release_id(release)
        if not errors_in(result.findings):
            self._check_sums(release)
        for statement in result.statements.values():
            if sbom := self._read_sbom(statement):
                self._check_tarball(statement, sbom)
        return result

    def _is_asked(self, arch: str) -> bool:
        return not self._asked or arch in self._asked

    def _read_statements(self, arches: list[str]) -> dict[str, Statement]:
        read = {}
        for arch in arches:
            name = layout.statement_name(arch)
            if name not in self._names:
                continue
            try:
                content = read_regular(self._folder / name, statements.MAX_BYTES)
                statement = statements.read(content, self._key, str(self._folder / name))
                if statement.arch != arch:
                    raise FormatError(f"is the statement of {statement.arch}")
            except SignatureError as error:
                self._report(Code.RELEASE_SIGNATURE, name, str(error), _CHECK_THE_KEY)
            except FormatError as error:
                self._report(Code.RELEASE_CHANGED, name, str(error))
            else:
                read[arch] = statement
                self._digests[name] = sha256(content)
                self._digests[layout.tarball_name(arch)] = statement.tarball_sha256
                self._digests[layout.sbom_name(arch)] = statement.sbom_sha256
        return read

    def _report_no_statement(self, present: list[str]) -> None:
        for name in map(layout.statement_name, self._asked or present):
            if name not in self._names:
                self._report(Code.RELEASE_MISSING, name, "does not exist")
        if not self._result.findings:
            advice = Advice(f"name the folder that holds {layout.SUMS} and the tarballs")
            self._report(Code.RELEASE_MISSING, "", "holds no statement of a release", advice)

    def _report_other_release(self, statement: Statement, release: Release) -> None:
        other = statement.release
        if other.commit != release.commit:
            message = f"belongs to a release of {other.commit[:12]}, not of {release.commit[:12]}"
        elif other.key_id != release.key_id:
            message = "is not signed by the same key as the other statements"
        else:
            message = "belongs to another release of the same commit"
        self._report(Code.RELEASE_CHANGED, layout.statement_name(statement.arch), message)

    def _check_names(self, release: Release) -> None:
        wanted = {layout.SUMS, *layout.file_names(self._asked or release.arches)}
        for name in sorted(wanted - self._names):
            self._report(Code.RELEASE_MISSING, name, "does not exist")
        advice = Advice("move what is no part of the release out of its folder")
        for name in sorted(self._names - {layout.SUMS} - layout.file_names(release.arches)):
            self._report(Code.RELEASE_EXTRA, name, "is no part of the release", advice)

    def _check_release_id(self, release: Release) -> None:
        """Check the digest that the statements have of each other, if all of them were read."""
        digests = {arch: one.digest for arch, one in self._result.statements.items()}
        if not self._result.left_out and statements.release_id(digests) != release.id:
            message = "has statements that do not give the release's id, so one of them was edited"
            self._report(Code.RELEASE_CHANGED, "", message)

    def _check_sums(self, release: Release) -> None:
        try:
            content = read_regular(self._folder / layout.SUMS, _MOST_SUMS_BYTES)
            listed = sha256sums.read(content)
            has_all_names = listed.keys() == layout.file_names(release.arches)
            if not has_all_names or content != sha256sums.write(listed | self._digests):
                raise FormatError("does not list the digests that the statements give")
        except FormatError as error:
            self._report(Code.RELEASE_CHANGED, layout.SUMS, str(error))

    def _read_sbom(self, statement: Statement) -> Sbom | None:
        name = layout.sbom_name(statement.arch)
        if name not in self._names:
            return None
        try:
            with open_regular(self._folder / name) as file:
                require_size(file, sbom_reader.MAX_BYTES)
                if hashlib.file_digest(file, "sha256").hexdigest() != statement.sbom_sha256:
                    raise FormatError("has another digest than its statement names")
                sbom = sbom_reader.read(file)
            expected = (statement.release.commit, statement.tarball_sha256)
            if (sbom.commit, sbom.tarball_sha256) != expected:
                raise FormatError("describes another tarball or commit than its statement")
        except FormatError as error:
            self._report(Code.RELEASE_CHANGED, name, str(error))
            return None
        self._result.exceptions |= sbom.exceptions
        return sbom

    def _check_tarball(self, statement: Statement, sbom: Sbom) -> None:
        name = layout.tarball_name(statement.arch)
        if name in self._names:
            try:
                self._result.sizes |= self._tarballs.check(self._folder / name, statement, sbom)
            except FormatError as error:
                self._report(Code.RELEASE_CHANGED, name, str(error))

    def _report(self, code: Code, name: str, message: str, advice: Advice = _FETCH_AGAIN) -> None:
        self._result.findings.append(
            Finding(code, (self._folder / name).as_posix(), message, advice)
        )
