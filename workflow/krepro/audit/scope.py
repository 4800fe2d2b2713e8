"""The options that say what an audit covers."""

from dataclasses import dataclass
from pathlib import Path

from krepro.errors import KreproError
from krepro.remote.retention import Retention
from krepro.workspace.object_check import IN_THIS_PROCESS, Runner


@dataclass(frozen=True)
class Sample:
    """The options of `audit --rebuild`: how many objects to compile again, and how often."""

    count: int | None  # None is every object
    seed: int = 0
    rounds: int = 1
    jobs: int | None = None  # the number of parallel compiles; by default one for each core
    runner: Runner = IN_THIS_PROCESS


@dataclass(frozen=True)
class Since:
    """The options of `audit --since`: the revision whose objects need no check."""

    revision: str
    jobs: int | None = None


@dataclass(frozen=True)
class Scope:
    """The checks that an audit runs, besides those of the files in git."""

    data: bool = True  # read the objects, the descriptors and the shards
    remote: bool = False
    retention: Retention | None = None  # the other revisions that must be on the remote
    rebuild: Sample | None = None
    since: Since | None = None
    prefix: Path | None = None  # where shards must exist; by default build/install, if it exists
    attestations: Path | None = None
    public_key: Path | None = None
    reads_build: bool = True  # check the descriptors and statements under build/, if there are any

    def __post_init__(self) -> None:
        if not self.data and (self.prefix or self.attestations or self.public_key):
            raise KreproError(
                "--no-data reads no shard, so --key, --out and --attestations would check nothing; "
                "drop one or the other"
            )
