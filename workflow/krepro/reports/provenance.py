"""Format the result of `krepro trace` as text or as JSON."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from krepro.common import Json
from krepro.common.inputs import files_of
from krepro.formats.amdgpu import format_features
from krepro.model import launch_json
from krepro.model.toolchain import identity_as_json
from krepro.provenance.search import Hit
from krepro.provenance.trace import Provenance
from krepro.reports.objects import launch_lines
from krepro.reports.wording import plural


def as_json(provenance: Provenance) -> Json:
    """Return one object's provenance, for `krepro trace --json` and for the HTML report."""
    hit = provenance.hit
    recipe = hit.lock.recipe
    return {
        "name": hit.built.name,
        "file": hit.path,
        "sha256": hit.built.sha256,
        "op": hit.folder.op_name,
        "producer": recipe.producer,
        "target": hit.folder.target,
        "features": hit.built.features,
        "spec": hit.built.spec,
        "launches": [launch_json.write(launch) for launch in hit.built.launches],
        "sources": files_of(hit.built.inputs),
        "gap": hit.built.gap,
        "toolchain": identity_as_json(recipe.toolchain)
        if hit.has_source
        else _declared_toolchain(hit),
        "settings": recipe.settings,
        "recipe_version": recipe.version,
        "has_source": hit.has_source,
        "current": provenance.is_current,
        "commit": asdict(provenance.introduced) if provenance.introduced else None,
        "pointer": {
            "path": hit.folder.pointer,
            "md5": hit.lock.contents.md5,
            "remote": provenance.remote,
        },
        "shards": provenance.shards,
        "toc_key": provenance.toc_key,
        "descriptor_id": provenance.descriptor_id,
    }


def detail_lines(provenance: Provenance) -> Iterator[str]:
    """Yield the whole provenance of one object, as labelled lines."""
    hit = provenance.hit
    remote = provenance.remote or "the default remote"
    shards = ", ".join(provenance.shards) or "none"
    rows = {
        "sha256": [hit.built.sha256],
        "op": [f"{hit.folder.op_name} ({hit.lock.recipe.producer})"],
        "target": [_describe_target(hit)],
        "spec": [json.dumps(hit.built.spec)],
        "launch": list(launch_lines(hit.built, has_source=hit.has_source)),
        "sources": _source_lines(hit),
        "toolchain": _toolchain_lines(hit),
        "commit": [_describe_commit(provenance)],
        "pointer": [f"{hit.folder.pointer} ({hit.lock.contents.md5} on {remote})"],
        "shards": [f"{shards} (archive key {provenance.toc_key})"],
        "descriptor": [provenance.descriptor_id or "none"],
    }
    yield hit.path if provenance.is_current else f"{hit.path}  (of an earlier revision)"
    for title, lines in rows.items():
        for line in lines:
            yield f"  {title:11}{line}"
            title = ""  # Only the first line of a row shows its title.


def summary_lines(objects: list[Provenance]) -> Iterator[str]:
    """Yield one line for each object of a folder or shard, and the count for each commit."""
    for provenance in objects:
        commit = provenance.introduced.id[:12] if provenance.introduced else "uncommitted"
        yield f"{provenance.hit.built.sha256[:16]}  {commit:12}  {provenance.hit.path}"
    yield ""
    for commit, count in Counter(map(_describe_commit, objects)).most_common():
        yield f"{plural(count, 'object')} from {commit}"
    yield "Trace one digest for its spec, sources and toolchain, or use --json for all."


def _source_lines(hit: Hit) -> list[str]:
    if hit.built.is_kept:
        return ["none: it is kept as it was adopted, and its op's source does not reproduce it"]
    if not hit.has_source:
        settings = hit.lock.recipe.settings
        credit = f"from {settings.get('origin')}, under {settings.get('license')}"
        return [f"none: it was imported prebuilt {credit}"]
    lines = [f"{digest}  {path}" for path, digest in files_of(hit.built.inputs).items()]
    if hit.built.gap:
        lines.append("and perhaps others, as the record of what its compile read is incomplete")
    return lines


def _describe_target(hit: Hit) -> str:
    if not hit.built.features:
        return hit.folder.target
    return f"{hit.folder.target}, with {format_features(hit.built.features)}"


def _declared_toolchain(hit: Hit) -> Json:
    """Return the toolchain that the vendor of a prebuilt object has declared, if any."""
    by_target: Json = hit.lock.recipe.settings.get("built_with", {})
    return dict(by_target.get(hit.folder.target, {}))


def _toolchain_lines(hit: Hit) -> list[str]:
    identity = hit.lock.recipe.toolchain
    if identity is None or not hit.has_source:
        declared = _declared_toolchain(hit)
        if not declared:
            return ["unknown"]
        return [f"{key}: {value}" for key, value in declared.items()]
    return [
        f"{identity.sha256}  {identity.requirements}",
        ", ".join(f"{name} {version}" for name, version in identity.packages.items()),
        *(f"{value}  {key}" for key, value in identity.parts.items()),
    ]


def _describe_commit(provenance: Provenance) -> str:
    commit = provenance.introduced
    if commit is None:
        return "no commit yet"
    return f"{commit.id} {commit.date[:10]} {commit.author}: {commit.subject}"
