"""A problem that a check found."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass

from krepro.model.repairs import Repair


class Code(enum.StrEnum):
    """The kinds of finding. Programs count on these names, and docs/checks.md explains each."""

    # A folder's records
    NEVER_BUILT = "never-built"
    RECORD_MISSING = "record-missing"
    RECORD_UNREADABLE = "record-unreadable"
    RECORD_ALTERED = "record-altered"
    MERGE_CONFLICT = "merge-conflict"
    RECORD_MISMATCH = "record-mismatch"
    ORPHAN = "orphan"
    INTERRUPTED = "interrupted"

    # Its sources
    STALE_SOURCE = "stale-source"
    STALE_ROW = "stale-row"
    STALE_PIN = "stale-pin"
    SETTING_IGNORED = "setting-ignored"
    CREDENTIALS_IN_URL = "credentials-in-url"
    NOT_OBSERVED = "not-observed"
    OLD_COMPILE = "old-compile"
    NOT_REPRODUCIBLE = "not-reproducible"
    PIN_LAPSED = "pin-lapsed"

    # Its data
    DATA_NOT_PULLED = "data-not-pulled"
    DATA_OTHER_REVISION = "data-other-revision"
    DATA_MISSING = "data-missing"
    DATA_EXTRA = "data-extra"
    DATA_DAMAGED = "data-damaged"
    OBJECT_UNFIT = "object-unfit"
    FIXED_FEATURES = "fixed-features"
    NOT_SHIPPED = "not-shipped"
    NOT_ADOPTED = "not-adopted"

    # Descriptors and shards
    DESCRIPTOR_MISSING = "descriptor-missing"
    DESCRIPTOR_EXTRA = "descriptor-extra"
    DESCRIPTOR_CHANGED = "descriptor-changed"
    SHARD_MISSING = "shard-missing"
    SHARD_EXTRA = "shard-extra"
    SHARD_CHANGED = "shard-changed"
    ARCHIVE_UNREADABLE = "archive-unreadable"
    ENTRY_MISSING = "entry-missing"
    ENTRY_EXTRA = "entry-extra"
    ENTRY_DAMAGED = "entry-damaged"
    ENTRY_MISMATCH = "entry-mismatch"
    LOADER_DROPS_FILE = "loader-drops-file"
    LOADER_DROPS_PACK = "loader-drops-pack"
    LOADER_DROPS_ENGINE = "loader-drops-engine"

    SCORER_OFF = "scorer-off"
    SYMBOL_MISSING = "symbol-missing"
    SHARD_SHARED = "shard-shared"
    FILE_IN_THE_WAY = "file-in-the-way"
    # The remote and the repository
    REMOTE_MISSING = "remote-missing"
    REMOTE_CORRUPT = "remote-corrupt"
    REMOTE_INSIDE = "remote-inside"
    INPUT_IGNORED = "input-ignored"
    INPUT_UNTRACKED = "input-untracked"
    SPARSE_CHECKOUT = "sparse-checkout"

    # Rebuilds, attestations and numerics
    REBUILD_DIFFERS = "rebuild-differs"
    REBUILD_NOT_CHECKED = "rebuild-not-checked"
    NO_SOURCE = "no-source"
    ATTESTATION_MISSING = "attestation-missing"
    ATTESTATION_INVALID = "attestation-invalid"
    ATTESTATION_UNVERIFIED = "attestation-unverified"
    NUMERICS_FAILED = "numerics-failed"
    NUMERICS_CANNOT_RUN = "numerics-cannot-run"
    NUMERICS_NOT_RUN = "numerics-not-run"
    NO_REFERENCE = "no-reference"

    # Tuning
    TUNING_STALE = "tuning-stale"
    NOT_TUNED = "not-tuned"

    # Any check
    NOTHING_TO_CHECK = "nothing-to-check"


class Severity(enum.StrEnum):
    """Only an error makes a check fail."""

    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True, slots=True)
class Finding:
    """What is wrong with which file, and what mends it."""

    code: Code
    path: str
    message: str
    repair: Repair
    severity: Severity = Severity.ERROR


def warning(code: Code, path: str, message: str, repair: Repair) -> Finding:
    return Finding(code, path, message, repair, Severity.WARNING)


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR]
