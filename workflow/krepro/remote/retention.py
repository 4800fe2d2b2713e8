"""The revisions whose objects must stay on the remote."""

import fnmatch
import time
from collections.abc import Sequence
from dataclasses import dataclass

from krepro.errors import KreproError
from krepro.model.spelling import suggest
from krepro.storage.graph import Graph

USUAL_DAYS = 30
_DAY = 86_400
_NAMED = 8


@dataclass(frozen=True)
class Retention:
    """Which revisions to keep, besides all that is checked out or stashed. `*` is any text."""

    tags: tuple[str, ...] | None = None  # None is all
    branches: tuple[str, ...] | None = None
    days: int | None = None  # the usual number, unless `commits` is given
    commits: int | None = None  # the latest so many of HEAD and of each kept branch
    revisions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Kept:
    """Those revisions."""

    names: dict[str, str]  # by commit: a tag, a branch or the id's first digits
    in_words: str


def kept_revisions(git: Graph, retention: Retention) -> Kept:
    head = git.resolve("HEAD")
    if git.is_shallow:
        raise KreproError(
            "this clone is shallow, so it cannot tell what older revisions need; "
            "run `git fetch --unshallow --tags`"
        )
    tags = _chosen("tag", git.tags(), {}, retention.tags)
    branches = _chosen("branch", git.branches(), git.fetched_branches(), retention.branches)
    named = {name: git.resolve(name) for name in retention.revisions}
    parts = ["what is checked out", _listed("tags", tags), _listed("branches", branches), *named]

    others = git.in_use()
    days = USUAL_DAYS if retention.days is None and retention.commits is None else retention.days
    if days:
        others += git.since(int(time.time()) - days * _DAY)
        parts.append(f"the commits of the last {days} days")
    if retention.commits:
        for tip in {head, *branches.values()}:
            others += git.latest(tip, retention.commits)
        parts.append(f"the last {retention.commits} commits of each")

    names: dict[str, str] = {}
    for name, commit in (*tags.items(), *branches.items(), *named.items(), ("HEAD", head)):
        names.setdefault(commit, name)
    for commit in others:
        names.setdefault(commit, commit[:12])
    return Kept(names, "; ".join(parts))


def _chosen(
    kind: str, own: dict[str, str], fetched: dict[str, str], patterns: Sequence[str] | None
) -> dict[str, str]:
    """`main` also means `origin/main`. A slip in a name must not give its objects away."""
    every = own | {name if name not in own else f"remotes/{name}": c for name, c in fetched.items()}
    if patterns is None:
        return every
    chosen: dict[str, str] = {}
    for pattern in patterns:
        fitting = fnmatch.filter(every, pattern)
        fitting += [name for name in fetched if fnmatch.fnmatch(name.partition("/")[2], pattern)]
        if not fitting:
            raise KreproError(f"no {kind} is called {pattern!r}; {suggest(pattern, every)}")
        chosen |= {name: every[name] for name in fitting}
    return chosen


def _listed(kinds: str, names: dict[str, str]) -> str:
    if not names:
        return f"no {kinds}"
    if len(names) > _NAMED:
        return f"{len(names)} {kinds}"
    return f"the {kinds} {', '.join(names)}"
