"""Format the result of `krepro trace --pc` as text or as JSON."""

from collections.abc import Iterator
from dataclasses import asdict

from krepro.common import Json
from krepro.disassembly.addresses import Located
from krepro.provenance.trace_addresses import AddressTrace
from krepro.reports.findings import source_lines


def as_json(trace: AddressTrace) -> Json:
    """Return the result as the keys of `--json`."""
    answers = []
    for answer in trace.answers:
        located = answer.located._asdict() if answer.located else dict.fromkeys(Located._fields)
        lines = list(map(asdict, answer.lines))
        answers.append(
            {"asked": answer.asked, **located, "lines": lines, "problem": answer.problem}
        )
    hit = trace.hit
    return {
        "file": hit.path,
        "sha256": hit.built.sha256,
        "commit": hit.commit,
        "addresses": answers,
    }


def as_lines(trace: AddressTrace) -> Iterator[str]:
    """Yield the object's path, and for each address its instruction and its source lines."""
    hit = trace.hit
    yield f"{hit.path}, as of {hit.commit[:12]}" if hit.commit else hit.path
    for answer in trace.answers:
        located = answer.located
        if located is None:
            yield f"{answer.asked} {answer.problem}"
            continue
        yield f"{located.address:#x} {located.kernel}+{located.offset:#x}: {located.instruction}"
        for line in source_lines(answer.lines, answer.problem):
            yield f"  {line}"
