"""What an audit is asked to cover."""

from dataclasses import dataclass
from pathlib import Path

from krepro.errors import KreproError
from krepro.remote.retention import Retention


@dataclass(frozen=True)
class Sample:
    """Which objects to compile again, and how."""

    count: int | None  # None is every object
    seed: int = 0
    rounds: int = 1
    jobs: int | None = None  # how many at a time; by default one for each core


@dataclass(frozen=True)
class Scope:
    """What an audit covers besides the files in git."""

    data: bool = True
    remote: bool = False
    retention: Retention | None = None  # the revisions that the remote must serve too
    rebuild: Sample | None = None
    prefix: Path | None = None  # of shards that must be there; by default, any in build/install
    attestations: Path | None = None
    public_key: Path | None = None

    def __post_init__(self) -> None:
        if not self.data and (self.prefix or self.attestations or self.public_key):
            raise KreproError(
                "--key, --out and --attestations check shards, which --no-data does not read; drop one"
            )
