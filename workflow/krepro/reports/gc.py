"""The answer of `krepro gc`."""

from collections import Counter
from collections.abc import Iterator

from krepro.common import Json
from krepro.remote.gc import Collected, RemotePlan
from krepro.remote.irreplaceable import Judged
from krepro.reports.wording import plural


def as_json(result: Collected, *, is_deleted: bool) -> Json:
    remotes = [
        {
            "name": plan.name,
            "blobs": len(plan.sizes),
            "bytes": sum(plan.sizes.values()),
            "freed_blobs": plan.blobs,
            "freed_bytes": _freed_bytes(plan),
            "freed": list(map(_version, plan.freed)),
            "spared": [_version(each) | {"reason": each.doubt} for each in plan.spared],
            "unknown_listings": plan.unknown,
        }
        for plan in result.remotes
    ]
    kept = [{"commit": commit, "name": name} for commit, name in result.kept.names.items()]
    return {"deleted": is_deleted, "kept": kept, "remotes": remotes, "warnings": result.warnings}


def as_lines(result: Collected, *, is_deleted: bool) -> Iterator[str]:
    yield f"Keeping {plural(len(result.kept.names), 'revision')}: {result.kept.in_words}"
    for plan in result.remotes:
        yield f"{plan.name}: {plural(len(plan.sizes), 'blob')}, {_size(sum(plan.sizes.values()))}"
        for folder, count in sorted(Counter(each.version.folder for each in plan.freed).items()):
            yield f"  free  {folder.path}: {plural(count, 'old version')}"
        spared = Counter((each.version.folder, str(each.doubt)) for each in plan.spared)
        for (folder, doubt), count in sorted(spared.items()):
            yield f"  keep  {folder.path}: {plural(count, 'old version')}, as {doubt}"
        if plan.unknown:
            folders = plural(plan.unknown, "folder")
            yield f"  keep  {folders} that no commit here names: others', or never committed"
    blobs = sum(len(plan.blobs) for plan in result.remotes)
    amount = f"{plural(blobs, 'blob')}, {_size(sum(map(_freed_bytes, result.remotes)))}"
    if not blobs:
        yield "gc: nothing to free"
    elif is_deleted:
        yield f"gc: deleted {amount}; `krepro publish --rev REV` puts a revision back"
    else:
        condition = ", and --exclusive if no other project uses the remote" * result.needs_exclusive
        yield f"gc: would delete {amount}; add --delete to do so{condition}"


def _version(each: Judged) -> Json:
    return {"path": each.version.folder.path, "commit": each.version.commit}


def _freed_bytes(plan: RemotePlan) -> int:
    return sum(plan.sizes[md5] for md5 in plan.blobs)


def _size(count: int) -> str:
    return f"{count / 2**20:,.1f} MiB" if count >= 2**20 else f"{count / 2**10:.1f} KiB"
