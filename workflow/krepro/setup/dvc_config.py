"""Decide how to configure DVC for a new workspace, which may lie in an existing DVC project."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from krepro.errors import KreproError
from krepro.formats import urls
from krepro.formats.pointer import DEFAULT_REMOTE
from krepro.storage.dvc.project import DvcProject
from krepro.storage.files import content_with_text
from krepro.storage.git import find_repository_root
from krepro.workspace import default_remote

_CORE_SECTION = (
    f"[core]\n    analytics = false\n    check_update = false\n    remote = {DEFAULT_REMOTE}\n"
)


@dataclass(frozen=True)
class DvcConfigPlan:
    """The DVC files to write for a new workspace, or the existing remote to use instead."""

    files: dict[Path, bytes] = field(default_factory=dict)
    existing_remote: str | None = None  # a remote of the repository that new pointers should name


def plan_dvc_config(root: Path, git_prefix: str | None, url: str | None) -> DvcConfigPlan:
    """Return the changes that give a workspace a remote, without writing them.

    `git_prefix` is the workspace's path in its git repository, or None if there is no repository
    yet. `url` is the value of `--remote`.
    """
    dvc = DvcProject(root)
    project = _find_enclosing_project(dvc, root, git_prefix)
    dvc_folder = (project or root) / ".dvc"
    config = dvc_folder / "config"

    # ROCm's fetcher refuses a whole repository if its config has any remote that is not on S3, so
    # a repository with only S3 remotes must not get another kind.
    s3_remotes = _list_remotes_if_all_s3(dvc) if project else []
    is_missing_from_s3_config = bool(s3_remotes) and DEFAULT_REMOTE not in s3_remotes
    if project and dvc.remote(DEFAULT_REMOTE) and not is_missing_from_s3_config:
        if url is not None:
            raise KreproError(
                f"{config}: has a remote {DEFAULT_REMOTE!r} already; drop --remote, "
                f"or move it with `dvc remote modify {DEFAULT_REMOTE} url URL`"
            )
        return DvcConfigPlan()
    if s3_remotes and url is None:
        return DvcConfigPlan(existing_remote=s3_remotes[0])
    if s3_remotes and url and not url.startswith("s3://"):
        raise KreproError(
            f"--remote: {config} has only S3 remotes, and ROCm's fetcher refuses a repository "
            f"with any other; give an s3:// address, or drop --remote to use {s3_remotes[0]!r}"
        )

    checkout = find_repository_root(root) or root
    section = _format_remote_section(_resolve_url(url, dvc_folder, checkout))
    if project or dvc_folder.exists():
        return DvcConfigPlan({config: content_with_text(config, section)})
    files = {
        config: (_CORE_SECTION + section).encode(),
        dvc_folder / ".gitignore": b"/config.local\n/tmp\n/cache\n",
    }
    return DvcConfigPlan(files)


def _find_enclosing_project(dvc: DvcProject, root: Path, git_prefix: str | None) -> Path | None:
    """Return the root of the DVC project that holds `root`, if it is in the same git repository."""
    if dvc.root is None or git_prefix is None:
        return None
    depth_in_project = len(root.relative_to(dvc.root).parts)
    depth_in_repository = git_prefix.count("/")
    return dvc.root if depth_in_project <= depth_in_repository else None


def _list_remotes_if_all_s3(dvc: DvcProject) -> list[str]:
    """Return the remotes in DVC's shared config, default first, or none unless all are on S3."""
    remotes = dvc.shared_remote_urls()
    return list(remotes) if all(url.startswith("s3://") for url in remotes.values()) else []


def _resolve_url(url: str | None, dvc_folder: Path, checkout: Path) -> str:
    """Return the URL to write for `--remote`, and raise if it would lose data or leak a secret."""
    if url is None:
        return default_remote.relative_url(dvc_folder, checkout)
    if "://" not in url:
        path = Path(url).expanduser().absolute()
        if path.resolve().is_relative_to(checkout):
            raise KreproError(
                f"--remote: {path.as_posix()} lies in the checkout, where `git clean` would delete it; "
                "name a folder elsewhere, or drop --remote"
            )
        return path.as_posix()
    if urls.has_credentials(url):
        raise KreproError(
            "--remote: holds a password or a token, which would be committed; give "
            f"{urls.without_credentials(url)}, and then set it with `dvc remote modify --local`"
        )
    return url


def _format_remote_section(url: str) -> str:
    """Return the section of DVC's config that defines krepro's remote."""
    if '"' in url or not url.isprintable():
        raise KreproError(f"--remote: {url!r} holds a quote or a control character")
    value = f'"{url}"' if re.search(r"[#,']", url) else url
    return f"['remote \"{DEFAULT_REMOTE}\"']\n    url = {value}\n    verify = true\n"
