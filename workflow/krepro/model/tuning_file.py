"""Reads and writes `<target>.tuning.json`, which holds one device's timings and the winners."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from krepro.common import Json
from krepro.errors import FormatError, NewerFormatError
from krepro.formats import json_text
from krepro.formats.json_text import member
from krepro.formats.text import decode

VERSION = 2
SUFFIX = ".tuning.json"
LONGEST_TIME = 1e12


@dataclass(frozen=True)
class Timing:
    """The measured time of one object, with digests that identify what was measured."""

    microseconds: float
    sha256: str
    entry_sha256: str  # the digest of the object's spec and launches


@dataclass(frozen=True)
class Tuning:
    """The results of tuning one folder on one device."""

    device: str
    reference_sha256: str | None  # the digest of the op's reference; None for imported timings
    winners: tuple[str, ...]
    timings: Mapping[str, Timing]  # by the object's name
    failed: Mapping[str, str]  # the SHA-256 of each candidate that gave wrong results, by its name


def write(tuning: Tuning) -> bytes:
    """Return the content of a tuning file."""
    # Only `failed` needs version 2, which stops an earlier release from overlooking a failure.
    version = VERSION if tuning.failed else 1
    keys: Json = {
        "version": version,
        "device": tuning.device,
        "reference_sha256": tuning.reference_sha256,
        "winners": sorted(tuning.winners),
        "timings": {name: asdict(timing) for name, timing in sorted(tuning.timings.items())},
    }
    if tuning.failed:
        keys["failed"] = dict(sorted(tuning.failed.items()))
    return json_text.outline(keys, depth=2)


def read(content: bytes, path: str) -> Tuning:
    """Parse a tuning file. Raise FormatError, naming `path`, if it is malformed."""
    text = decode(content, path)
    try:
        keys = json_text.read_object(text.encode())
        if member(keys, "version", int) > VERSION:
            raise NewerFormatError(path, keys["version"], VERSION)
        return Tuning(
            device=member(keys, "device", str),
            reference_sha256=member(keys, "reference_sha256", str | None),
            winners=tuple(map(str, member(keys, "winners", list))),
            timings={
                name: _read_timing(item) for name, item in member(keys, "timings", dict).items()
            },
            failed=member(keys, "failed", dict | None) or {},
        )
    except FormatError as error:
        raise FormatError(
            f"{path}: {error}; restore it from git, take one side of a merge, or delete it and tune again"
        ) from None


def _read_timing(keys: object) -> Timing:
    microseconds = member(keys, "microseconds", int | float)
    if not 0 < microseconds < LONGEST_TIME:
        raise FormatError(f"has the impossible time {microseconds}")
    return Timing(
        float(microseconds), member(keys, "sha256", str), member(keys, "entry_sha256", str)
    )
