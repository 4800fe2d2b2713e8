"""Read and write the files by which a change accepts its regressions.

Each change adds files of its own, so that two branches never conflict. A file counts only for the
change that adds it.
"""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields

import yaml

from krepro.common.digests import digest_of
from krepro.errors import FormatError, NewerFormatError
from krepro.formats import yaml_text
from krepro.formats.yaml_text import Node
from krepro.model.regression import Regression, RegressionKind
from krepro.model.workspace import Workspace
from krepro.provenance.revisions import History
from krepro.storage.files import write_atomically

FOLDER = "accepted-regressions"
VERSION = 1
_HEADER = (
    "# This counts only for the change that adds it, and may be deleted in any later change.\n"
)
_SUFFIXES = (".yaml", ".yml")
_MOST_PER_FILE = 2_000  # This keeps a file within the limits of the YAML reader.
_REPAIR = "delete the file, and run `krepro diff` with --accept again"


@dataclass(frozen=True)
class Acceptance:
    """An author's statement that a regression is intended."""

    regression: Regression
    reason: str
    file: str


def added_between(history: History, before: str, after: str | None) -> Iterator[Acceptance]:
    """Yield the acceptances of the files that the later revision has and the earlier one lacks.

    An entry that was only moved or copied from an earlier file is not new.
    """
    old_ids = history.git.file_ids(before)
    paths = [f"{FOLDER}/{name}" for name in history.files_in(after, FOLDER)]
    paths = [path for path in paths if path.lower().endswith(_SUFFIXES) and path not in old_ids]
    if not paths:
        return
    old_files = [blob_id for path, blob_id in old_ids.items() if path.startswith(f"{FOLDER}/")]
    old_entries: set[tuple[str, Regression]] = set()
    for old_content in history.git.blobs(old_files):
        # The folder may hold other files, and a change must be able to replace a broken one.
        with contextlib.suppress(FormatError, NewerFormatError):
            document = yaml_text.read(old_content or b"", FOLDER)
            old_entries.update(_identity_of(one, document) for one in _read(document, FOLDER))
    for path in paths:
        content = history.read(after, path) or b""
        document = yaml_text.read(content, path)
        acceptances = list(_read(document, path))
        if _git_ids_of(content).isdisjoint(old_ids.values()):
            yield from (
                one for one in acceptances if _identity_of(one, document) not in old_entries
            )


def _identity_of(acceptance: Acceptance, document: Node) -> tuple[str, Regression]:
    """Return what tells an entry from a later one with the same figures: `since`, or else the reason."""
    since = document.get("since", None)
    if since is None or isinstance(since, list | dict):
        return acceptance.reason, acceptance.regression
    # Without its quotes, a commit's id may be read as a number.
    return str(yaml_text.scalar(str(since))), acceptance.regression


def _git_ids_of(content: bytes) -> set[str]:
    """Return the id that git gives a file, for each of git's hash functions."""
    blob = b"blob %d\0%b" % (len(content), content)
    return {
        hashlib.new(name, blob, usedforsecurity=False).hexdigest() for name in ("sha1", "sha256")
    }


def _on_one_line(reason: str) -> str:
    return " ".join(reason.split())


def write(
    workspace: Workspace, before: str, regressions: Sequence[Regression], reason: str
) -> list[Acceptance]:
    """Write files that accept the regressions since the commit `before`."""
    reason = _on_one_line(reason)
    acceptances = []
    for start in range(0, len(regressions), _MOST_PER_FILE):
        part = regressions[start : start + _MOST_PER_FILE]
        # `since` tells this file from an earlier one that accepted the same for the same reason.
        document = {
            "version": VERSION,
            "since": before[:12],
            "reason": reason,
            "regressions": list(map(_as_entry, part)),
        }
        text = yaml.safe_dump(
            document, sort_keys=False, default_flow_style=None, allow_unicode=True, width=1 << 20
        )
        path = f"{FOLDER}/{digest_of(document)[:12]}.yaml"
        write_atomically(workspace.root / path, f"{_HEADER}{text}".encode())
        acceptances += [Acceptance(regression, reason, path) for regression in part]
    return acceptances


def _as_entry(regression: Regression) -> dict[str, object]:
    entry = asdict(regression) | {"kind": str(regression.kind)}
    return {key: value for key, value in entry.items() if value is not None}


def _read(document: Node, path: str) -> Iterator[Acceptance]:
    content = document.plain()
    if not isinstance(content, dict) or type(content.get("version")) is not int:
        raise document.error(f"has no `version`; {_REPAIR}")
    if content["version"] > VERSION:
        raise NewerFormatError(path, content["version"], VERSION)
    if not (isinstance(content.get("reason"), str) and content["reason"].strip()):
        raise document.error("needs a `reason`; say there why the regressions are acceptable")
    if not isinstance(content.get("regressions"), list):
        raise document.error(f"has no list of `regressions`; {_REPAIR}")
    for entry in document["regressions"].value:
        yield Acceptance(_read_entry(entry), _on_one_line(content["reason"]), path)


def _read_entry(node: Node) -> Regression:
    entry = node.plain()
    if (
        not isinstance(entry, dict)
        or "object" not in entry
        or entry.get("kind") not in list(RegressionKind)
    ):
        raise node.error(f"an entry needs an `object` and a known `kind`; {_REPAIR}")
    known_keys = [field.name for field in fields(Regression)]
    for key, value in entry.items():
        if key not in known_keys or type(value) is not (int if key in ("before", "after") else str):
            raise node.error(f"an entry cannot have {key}: {value!r}; {_REPAIR}")
    entry["kind"] = RegressionKind(entry["kind"])
    return Regression(**entry)
