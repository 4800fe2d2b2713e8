"""The answer of `krepro trace`, for a terminal."""

import json
from collections import Counter
from collections.abc import Iterator

from krepro.common import Json
from krepro.reports.wording import plural


def in_full(answer: Json) -> Iterator[str]:
    toolchain, pointer = dict(answer["toolchain"]), answer["pointer"]
    packages = ", ".join(
        f"{name} {version}" for name, version in toolchain.pop("packages", {}).items()
    )
    lock = (
        [f"{toolchain.pop('sha256')}  {toolchain.pop('lock')}", packages]
        if "lock" in toolchain
        else []
    )
    sources = [f"{digest}  {path}" for path, digest in answer["sources"].items()]
    settings = answer["settings"]
    if "origin" in settings:
        sources = [
            f"none: it was imported prebuilt from {settings['origin']}, under {settings['license']}"
        ]
    if answer["gap"]:
        sources.append("and perhaps others: not all that its compile looked at was recorded")
    rows = {
        "sha256": [answer["sha256"]],
        "op": [f"{answer['op']} ({answer['producer']})"],
        "target": [answer["target"]],
        "spec": [json.dumps(answer["spec"])],
        "sources": sources,
        "toolchain": [*lock, *(f"{value}  {key}" for key, value in toolchain.items())]
        or ["unknown"],
        "commit": [_commit(answer)],
        "pointer": [
            f"{pointer['path']} ({pointer['md5']} on {pointer['remote'] or 'the default remote'})"
        ],
        "shards": [f"{', '.join(answer['shards']) or 'none'}, as {answer['toc_key']}"],
        "descriptor": [answer["descriptor_id"]],
    }
    yield answer["file"] + ("" if answer["current"] else "  (of an earlier revision)")
    for title, lines in rows.items():
        for number, line in enumerate(lines):
            yield f"  {'' if number else title:11}{line}"


def in_brief(answers: list[Json]) -> Iterator[str]:
    for answer in answers:
        commit = answer["commit"]["id"][:12] if answer["commit"] else "uncommitted "
        yield f"{answer['sha256'][:16]}  {commit}  {answer['file']}"
    yield ""
    for commit, count in Counter(map(_commit, answers)).most_common():
        yield f"{plural(count, 'object')} from {commit}"
    yield "Trace one digest for its spec, sources and toolchain, or use --json for all."


def _commit(answer: Json) -> str:
    commit = answer["commit"]
    if commit is None:
        return "no commit yet"
    return f"{commit['id']} {commit['date'][:10]} {commit['author']}: {commit['subject']}"
