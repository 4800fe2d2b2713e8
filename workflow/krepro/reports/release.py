"""Format what `krepro release` wrote, and what `krepro verify` found, as text or as JSON."""

from collections.abc import Iterator

from krepro.common import Json
from krepro.release.sbom_reader import count_exceptions
from krepro.release.verify import Verified
from krepro.reports.wording import plural


def as_json(verified: Verified) -> Json:
    """Return the keys that `--json` has for a release's content."""
    return {
        "architectures": list(verified.statements),
        "objects": len(verified.exceptions),
        "checks": count_exceptions(verified.exceptions) if verified.exceptions else {},
    }


def describe(verified: Verified) -> str:
    """Return a phrase such as "12 objects for 10 architectures, of commit 3f12aeee6b2b"."""
    assert verified.release is not None
    objects = plural(len(verified.exceptions), "object")
    arches = plural(len(verified.statements), "architecture")
    return f"{objects} for {arches}, of commit {verified.release.commit[:12]}"


def check_lines(verified: Verified) -> Iterator[str]:
    """Yield a line for each check, which counts the objects by their recorded result."""
    for check, counts in count_exceptions(verified.exceptions).items():
        parts = [f"{count:,} {result}" for result, count in counts.items() if count]
        yield f"  {check:12}  {'; '.join(parts)}"
