"""`<target>.tuning.json`: how long each candidate took on one device, and which ones won."""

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
    """Of one object."""

    microseconds: float
    sha256: str
    entry_sha256: str  # of its spec and its launches


@dataclass(frozen=True)
class Tuning:
    """One folder's."""

    device: str
    reference_sha256: str | None  # of the file whose cases were timed, if they came from one
    winners: tuple[str, ...]
    timings: Mapping[str, Timing]  # by the object's name
    failed: Mapping[str, str]  # the SHA-256 of each candidate that gave wrong results, by its name


def write(tuning: Tuning) -> bytes:
    keys: Json = {
        "version": VERSION
        if tuning.failed
        else 1,  # so that no earlier release overlooks a failure
        "device": tuning.device,
        "reference_sha256": tuning.reference_sha256,
        "winners": sorted(tuning.winners),
        "timings": {name: asdict(timing) for name, timing in sorted(tuning.timings.items())},
    }
    if tuning.failed:
        keys["failed"] = dict(sorted(tuning.failed.items()))
    return json_text.outline(keys, depth=2)


def read(content: bytes, path: str) -> Tuning:
    text = decode(content, path)
    try:
        keys = json_text.read_object(text.encode())
        if member(keys, "version", int) > VERSION:
            raise NewerFormatError(path, keys["version"], VERSION)
        return Tuning(
            device=member(keys, "device", str),
            reference_sha256=member(keys, "reference_sha256", str | None),
            winners=tuple(map(str, member(keys, "winners", list))),
            timings={name: _timing(each) for name, each in member(keys, "timings", dict).items()},
            failed=member(keys, "failed", dict | None) or {},
        )
    except FormatError as error:
        raise FormatError(
            f"{path}: {error}; restore it from git, take one side of a merge, or delete it and tune again"
        ) from None


def _timing(keys: object) -> Timing:
    microseconds = member(keys, "microseconds", int | float)
    if not 0 < microseconds < LONGEST_TIME:
        raise FormatError(f"has the impossible time {microseconds}")
    return Timing(
        float(microseconds), member(keys, "sha256", str), member(keys, "entry_sha256", str)
    )
