"""Format the result of `krepro gc` as text or as JSON."""

from collections import Counter
from collections.abc import Iterator

from krepro.common import Json
from krepro.remote.gc import GcResult
from krepro.remote.gc_plan import RemotePlan
from krepro.remote.irreplaceable import AssessedVersion
from krepro.reports.wording import plural


def as_json(result: GcResult, *, is_deleted: bool) -> Json:
    """Return the result as the keys of `krepro gc --json`."""
    remotes = [_plan_as_json(plan) for plan in result.remotes]
    kept = [{"commit": commit, "name": name} for commit, name in result.kept.names.items()]
    return {"deleted": is_deleted, "kept": kept, "remotes": remotes, "warnings": result.warnings}


def as_lines(result: GcResult, *, is_deleted: bool) -> Iterator[str]:
    """Yield the kept revisions, the plan for each remote, and a closing summary."""
    yield f"Keeping {plural(len(result.kept.names), 'revision')}: {result.kept.description}"
    for plan in result.remotes:
        yield from _plan_lines(plan)

    blobs = sum(len(plan.blobs) for plan in result.remotes)
    amount = f"{plural(blobs, 'blob')}, {_format_bytes(sum(map(_freed_bytes, result.remotes)))}"
    if not blobs:
        yield "gc: nothing to free"
    elif is_deleted:
        yield f"gc: deleted {amount}; `krepro publish --rev REV` puts a revision back"
    else:
        line = f"gc: would delete {amount}; add --delete to do so"
        if result.needs_exclusive:
            line += ", and --exclusive if no other project uses the remote"
        yield line


def _plan_lines(plan: RemotePlan) -> Iterator[str]:
    yield f"{plan.name}: {plural(len(plan.sizes), 'blob')}, {_format_bytes(sum(plan.sizes.values()))}"
    freed = Counter(assessment.version.folder for assessment in plan.freed.values())
    for folder, count in sorted(freed.items()):
        yield f"  free  {folder.path}: {plural(count, 'old version')}"
    spared = Counter(
        (assessment.version.folder, str(assessment.doubt)) for assessment in plan.spared.values()
    )
    for (folder, doubt), count in sorted(spared.items()):
        yield f"  keep  {folder.path}: {plural(count, 'old version')}, as {doubt}"
    if plan.unknown_listings:
        folders = plural(plan.unknown_listings, "folder")
        yield f"  keep  {folders} that no commit here names (another project's, or never committed)"


def _plan_as_json(plan: RemotePlan) -> Json:
    spared = [
        _version_as_json(assessment) | {"reason": assessment.doubt}
        for assessment in plan.spared.values()
    ]
    return {
        "name": plan.name,
        "blobs": len(plan.sizes),
        "bytes": sum(plan.sizes.values()),
        "freed_blobs": plan.blobs,
        "freed_bytes": _freed_bytes(plan),
        "freed": [_version_as_json(assessment) for assessment in plan.freed.values()],
        "spared": spared,
        "unknown_listings": plan.unknown_listings,
    }


def _version_as_json(assessment: AssessedVersion) -> Json:
    return {"path": assessment.version.folder.path, "commit": assessment.version.commit}


def _freed_bytes(plan: RemotePlan) -> int:
    return sum(plan.sizes[md5] for md5 in plan.blobs)


def _format_bytes(size: int) -> str:
    if size >= 2**20:
        return f"{size / 2**20:,.1f} MiB"
    return f"{size / 2**10:.1f} KiB"
