"""Run `krepro gc`: plan which blobs to delete from each remote, and delete them if asked to.

A version of a folder is freed only if no kept revision has it and its commit can rebuild it. A file
is deleted only if no listing that stays on the remote names it. So the folders of other projects
are safe, whether git knows of them or not.

`blob_usage` asks git which blobs are needed, `gc_plan` turns that into a plan for one remote
without changing anything, and `gc_delete` carries a plan out.
"""

from dataclasses import dataclass

from krepro.errors import KreproError
from krepro.model.progress import Progress, ignore_progress
from krepro.model.repairs import command
from krepro.model.workspace import Workspace
from krepro.provenance.revisions import History
from krepro.remote.blob_usage import BlobUsage, find_blob_usage
from krepro.remote.gc_delete import delete_planned
from krepro.remote.gc_plan import RemotePlan, plan_remote
from krepro.remote.irreplaceable import AssessedVersion
from krepro.remote.retention import KeptRevisions, Retention, kept_revisions
from krepro.storage.dvc.project import require_dvc
from krepro.storage.graph import Graph
from krepro.storage.remote import open_remote
from krepro.workspace import default_remote
from krepro.workspace.stored_objects import prepare_dvc_project


@dataclass(frozen=True)
class GcResult:
    """The plan for each remote. After a run with --delete, the plans list what was deleted."""

    kept: KeptRevisions
    remotes: list[RemotePlan]
    warnings: list[str]
    needs_exclusive: bool  # another project may use one of the remotes


def collect_garbage(
    workspace: Workspace,
    retention: Retention,
    *,
    deletes: bool,
    is_exclusive: bool = False,
    checks_for_unfetched_refs: bool = True,
    progress: Progress = ignore_progress,
) -> GcResult:
    """Plan which blobs to delete from each remote, and delete them if `deletes` is set.

    With `is_exclusive`, the user states that no other project uses the remotes. With
    `checks_for_unfetched_refs`, git's remotes are asked whether this clone has all of their
    branches and tags.
    """
    require_dvc()
    history = History(workspace)
    git = Graph(workspace.root)
    kept = kept_revisions(git, retention)
    warnings = []
    problem = _explain_unfetched_refs(git) if checks_for_unfetched_refs else None
    if problem:
        if deletes:
            raise KreproError(f"nothing was deleted, as {problem}")
        warnings.append(problem)
    _require_submodules(git, kept)

    usage = find_blob_usage(history, git, kept)
    versions_by_remote = _group_by_remote(workspace, usage)
    shared = [name for name in sorted(versions_by_remote) if _may_be_shared(workspace, name)]
    if deletes and shared and not is_exclusive:
        raise KreproError(
            f"nothing was deleted, as another project may use the remote {shared[0]!r}, and would "
            "lose any file of its own that has the same bytes as an old object; "
            "if no other project uses that remote, add --exclusive"
        )

    # Two names may stand for one store, so each remote is planned after the previous one's deletion.
    dvc = prepare_dvc_project(workspace)
    plans = []
    for name, versions in sorted(versions_by_remote.items()):
        if dvc.remote(name) is None:
            warnings.append(f"pointers name the remote {name!r}, which DVC does not have here")
            continue
        remote = open_remote(dvc, name)
        plan = plan_remote(history, git, name, remote, versions, usage, progress)
        if deletes:
            plan = delete_planned(git, remote, plan)
        plans.append(plan)
    return GcResult(kept, plans, warnings, needs_exclusive=bool(shared))


def _explain_unfetched_refs(git: Graph) -> str | None:
    """Return why this clone may lack a branch or tag of a git remote, or None if it has them all.

    A missing branch or tag may need a version that looks unused here.
    """
    for name in git.remotes():
        try:
            unfetched = git.unfetched(name)
        except KreproError as error:
            return (
                f"the git remote {name!r} cannot say whether this clone is behind: {error}\n"
                "Fix that, or add --as-fetched"
            )
        for tag in git.tags():
            if f"refs/tags/{tag}" in unfetched:
                fetch = command("git", "fetch", "--force", name, "tag", tag)
                return (
                    f"the tag {tag!r} is not the same here as in {name!r}; "
                    f"if this clone's tag is right, add --as-fetched, or else run `{fetch}`"
                )
        if unfetched:
            fetch = command("git", "fetch", "--tags", name, f"+refs/heads/*:refs/remotes/{name}/*")
            return f"this clone's {unfetched[0]} is missing or differs from {name!r}; run `{fetch}`"
    return None


def _require_submodules(git: Graph, kept: KeptRevisions) -> None:
    """Raise an error if a kept revision has an unreadable submodule, which may hold pointers."""
    for commit, name in kept.names.items():
        for path in git.unreadable_submodules(commit):
            update = command("git", "submodule", "update", "--init", "--recursive")
            raise KreproError(
                f"cannot tell what may be freed, as this clone lacks the submodule {path} at the "
                f"commit that {name} needs; check {name} out and run `{update}`, "
                "or do not keep that revision"
            )


def _group_by_remote(workspace: Workspace, usage: BlobUsage) -> dict[str, list[AssessedVersion]]:
    """Return the versions that have a readable pointer, by the name of the pointer's remote."""
    dvc = prepare_dvc_project(workspace)
    by_remote: dict[str, list[AssessedVersion]] = {}
    for assessment in usage.versions:
        if tracked := assessment.version.pointer:
            by_remote.setdefault(dvc.remote_name(tracked), []).append(assessment)
    return by_remote


def _may_be_shared(workspace: Workspace, name: str) -> bool:
    """Return whether another project may use a remote. Only the clone's default one is private."""
    settings = prepare_dvc_project(workspace).remote(name)
    if settings is None:
        return False
    if settings.folder is None:
        return True
    return settings.folder.resolve() != default_remote.remote_folder(workspace.root)
