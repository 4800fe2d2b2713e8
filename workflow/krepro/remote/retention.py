"""Decide which revisions are kept, which means that their objects must stay on the remote."""

import fnmatch
import time
from collections.abc import Sequence
from dataclasses import dataclass

from krepro.errors import KreproError
from krepro.model.spelling import suggest
from krepro.storage.graph import Graph

DEFAULT_DAYS = 30
_SECONDS_PER_DAY = 86_400
_MAX_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Retention:
    """The options that say which revisions to keep, besides those checked out or stashed."""

    tags: tuple[str, ...] | None = None  # glob patterns; None keeps all tags
    branches: tuple[str, ...] | None = None  # glob patterns; None keeps all branches
    days: int | None = None  # None is DEFAULT_DAYS, unless `commits` is given
    commits: int | None = None  # how many of the latest commits of HEAD and of each kept branch
    revisions: tuple[str, ...] = ()


@dataclass(frozen=True)
class KeptRevisions:
    """The commits that a `Retention` selects."""

    names: dict[str, str]  # by commit: a tag, a branch or the first digits of its id
    description: str  # a summary for people


def kept_revisions(git: Graph, retention: Retention) -> KeptRevisions:
    """Return the commits to keep. A shallow clone is refused, since it cannot know them all."""
    head = git.resolve("HEAD")
    if git.is_shallow:
        raise KreproError(
            "this clone is shallow, so it cannot tell what older revisions need; "
            "run `git fetch --unshallow --tags`"
        )
    tags = _select_refs("tag", git.tags(), {}, retention.tags)
    branches = _select_refs("branch", git.branches(), git.fetched_branches(), retention.branches)
    revisions = {name: git.resolve(name) for name in retention.revisions}
    description = [
        "what is checked out",
        _describe_refs("tags", tags),
        _describe_refs("branches", branches),
        *revisions,
    ]

    unnamed_commits = git.in_use()
    days = retention.days
    if days is None and retention.commits is None:
        days = DEFAULT_DAYS
    if days:
        unnamed_commits += git.since(int(time.time()) - days * _SECONDS_PER_DAY)
        description.append(f"the commits of the last {days} days")
    if retention.commits:
        for tip in {head, *branches.values()}:
            unnamed_commits += git.latest(tip, retention.commits)
        description.append(f"the last {retention.commits} commits of HEAD and of each kept branch")

    names: dict[str, str] = {}
    for name, commit in (*tags.items(), *branches.items(), *revisions.items(), ("HEAD", head)):
        names.setdefault(commit, name)
    for commit in unnamed_commits:
        names.setdefault(commit, commit[:12])
    return KeptRevisions(names, "; ".join(description))


def _select_refs(
    kind: str, local: dict[str, str], fetched: dict[str, str], patterns: Sequence[str] | None
) -> dict[str, str]:
    """Return the commits of the refs that match any pattern, by the refs' names.

    The pattern `main` also matches the fetched branch `origin/main`. A pattern that matches nothing
    is an error, so that a typo cannot free the objects of the ref that was meant.
    """
    refs = dict(local)
    branch_names = {}  # for each fetched ref, its name on its git remote
    for name, commit in fetched.items():
        # A local branch can be called `origin/main` too.
        unique_name = f"remotes/{name}" if name in local else name
        refs[unique_name] = commit
        branch_names[unique_name] = name.partition("/")[2]
    if patterns is None:
        return refs

    selected: dict[str, str] = {}
    for pattern in patterns:
        matches = fnmatch.filter(refs, pattern)
        matches += [
            name for name, branch in branch_names.items() if fnmatch.fnmatch(branch, pattern)
        ]
        if not matches:
            raise KreproError(f"no {kind} is called {pattern!r}; {suggest(pattern, refs)}")
        selected |= {name: refs[name] for name in matches}
    return selected


def _describe_refs(plural_kind: str, refs: dict[str, str]) -> str:
    if not refs:
        return f"no {plural_kind}"
    if len(refs) > _MAX_NAMES_SHOWN:
        return f"{len(refs)} {plural_kind}"
    return f"the {plural_kind} {', '.join(refs)}"
