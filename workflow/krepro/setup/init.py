"""Make a workspace, in a new repository or inside an existing one. Nothing is overwritten."""

import json
import os
import re
from pathlib import Path

from krepro import bundled
from krepro.errors import KreproError
from krepro.formats import kpack, urls
from krepro.formats.pointer import DEFAULT_REMOTE
from krepro.model.workspace import Workspace
from krepro.storage.dvc import DvcProject
from krepro.storage.files import appended, list_files, read_if_present, with_lines, write_atomically
from krepro.storage.git import Git, repository_of
from krepro.workspace import default_remote
from krepro.workspace.merges import MERGE_RULES

# The requirements are copied, so that upgrading krepro never changes a workspace's toolchain.
_COPIED = (
    "Snakefile",
    "dvc.yaml",
    "params.yaml",
    "workflow/envs/toolchain.in",
    "workflow/envs/toolchain.lock",
)
_STARTERS = ("flydsl", "rocke")
_SHARED_REMOTE = re.compile(rb"\nremote: .*  # that new pointers name\n")
_LINES = {
    ".gitignore": ["/build/", "/.snakemake/", "__pycache__/"],
    ".dvcignore": [".snakemake/", "__pycache__/"],
    ".gitattributes": ["* text=auto eol=lf"],
}
_DVC_CORE = (
    f"[core]\n    analytics = false\n    check_update = false\n    remote = {DEFAULT_REMOTE}\n"
)


def initialise(root: Path, *, empty: bool, remote: str | None, with_ci: bool = False) -> list[Path]:
    """Returns the files that it wrote or added lines to."""
    if not is_a_workspace(root):
        _refuse_a_place_for_ops(root)
    is_only_for_ci = with_ci and is_a_workspace(root) and remote is None
    written = [] if is_only_for_ci else _make(root, empty=empty, remote=remote)
    return written + (_add_ci(root) if with_ci else [])


def is_a_workspace(folder: Path) -> bool:
    return all((folder / name).is_file() for name in ("Snakefile", "params.yaml"))


def _refuse_a_place_for_ops(root: Path) -> None:
    for outer in filter(is_a_workspace, root.parents):
        try:
            roots = Workspace(outer).params.roots
        except KreproError:  # other DVC projects have those two files too
            continue
        if any(root.is_relative_to(outer / each) for each in roots):
            raise KreproError(
                f"{root}: is where the workspace {outer} keeps its ops; name that, or a folder elsewhere"
            )


def _add_ci(root: Path) -> list[Path]:
    from krepro.setup.ci_workflow import ci_files

    Workspace(root)  # other DVC projects have those two files too
    files = ci_files(root, Git(root).prefix or "")
    new = {}
    for path, content in files.items():
        is_theirs_to_edit = path.suffix == ".yml" and path.exists()
        if not is_theirs_to_edit and read_if_present(path) != content:
            new[path] = content
    for path in filter(os.path.lexists, new):
        raise KreproError(
            f"{path}: exists, and init overwrites nothing; delete it to get a new one"
        )
    for path, content in new.items():
        write_atomically(path, content)
    return list(new)


def _make(root: Path, *, empty: bool, remote: str | None) -> list[Path]:
    files = {root / name: content for name, content in _templates(empty=empty).items()}
    for path, content in files.items():
        present = _SHARED_REMOTE.sub(b"", read_if_present(path) or b"")
        if os.path.lexists(path) and present != content:
            raise KreproError(
                f"{path}: exists, and init overwrites nothing; name a new sub-folder instead"
            )
    root.mkdir(parents=True, exist_ok=True)
    prefix = Git(root).prefix
    dvc_files, shared_remote = _dvc_files(root, prefix, remote)
    files |= dvc_files
    if (root / "params.yaml").exists():
        del files[root / "params.yaml"]
    elif shared_remote:
        line = f"\nremote: {json.dumps(shared_remote)}  # that new pointers name\n"
        files[root / "params.yaml"] += line.encode()
    for name, lines in _LINES.items():
        # At the top of someone's repository, only krepro's own files may have their endings set.
        if name == ".gitattributes" and read_if_present(root / name):
            lines = [f"{pattern} text eol=lf" for pattern in ("*.dvc", "*.sha256", "dvc.lock")]
        if name == ".gitattributes":
            lines = [*lines, *MERGE_RULES]
        files[root / name] = with_lines(root / name, lines)
    if prefix is None:
        Git(root).create()
    changed = [path for path, content in files.items() if read_if_present(path) != content]
    for path in changed:
        write_atomically(path, files[path])
    default_remote.move_out_of_the_checkout(root)
    return changed


def _templates(*, empty: bool) -> dict[str, bytes]:
    sources = {name: bundled.ROOT / name for name in _COPIED}
    trees = {"profiles": "profiles"}
    if not empty:
        trees |= {name: f"examples/{name}" for name in _STARTERS}
    for name, source in trees.items():
        found = list_files(bundled.ROOT / source, f"{name}/").items()
        sources |= {path: Path(entry) for path, entry in found if "__pycache__" not in path}
    files = {name: path.read_bytes() for name, path in sources.items()}
    files["params.yaml"] = re.sub(
        rb"zstd: \S+", f"zstd: {kpack.ZSTD_VERSION}".encode(), files["params.yaml"]
    )
    return files


def _dvc_files(
    root: Path, git_prefix: str | None, url: str | None
) -> tuple[dict[Path, bytes], str | None]:
    """Also the remote that the repository has already, if pointers are to name that."""
    dvc = DvcProject(root)
    is_in_project = (
        dvc.root is not None
        and git_prefix is not None
        and len(root.relative_to(dvc.root).parts) <= git_prefix.count("/")
    )
    folder = (dvc.root if dvc.root and is_in_project else root) / ".dvc"
    # ROCm's fetcher gives up on a whole repository if its config has any remote that is not on S3.
    on_s3 = _s3_remotes(folder) if is_in_project else []
    is_only_this_clones = bool(on_s3) and DEFAULT_REMOTE not in on_s3
    if is_in_project and dvc.remote(DEFAULT_REMOTE) and not is_only_this_clones:
        if url is not None:
            raise KreproError(
                f"{folder / 'config'}: has a remote {DEFAULT_REMOTE!r} already; drop --remote, "
                f"or move it with `dvc remote modify {DEFAULT_REMOTE} url URL`"
            )
        return {}, None
    if on_s3 and url is None:
        return {}, on_s3[0]
    if on_s3 and url and not url.startswith("s3://"):
        raise KreproError(
            f"--remote: {folder / 'config'} has only S3 remotes, and ROCm's fetcher refuses a repository "
            f"with any other; give an s3:// address, or drop --remote to use {on_s3[0]!r}"
        )
    top = repository_of(root) or root
    if url is None:
        url = default_remote.url_in(folder, top)
    elif "://" not in url:
        url = Path(url).expanduser().absolute().as_posix()
        if Path(url).resolve().is_relative_to(top):
            raise KreproError(
                f"--remote: {url} lies in the checkout, where `git clean` would delete it; "
                "name a folder elsewhere, or drop --remote"
            )
    elif urls.has_credentials(url):
        raise KreproError(
            "--remote: holds a password or a token, which would be committed; give "
            f"{urls.without_credentials(url)}, and then set it with `dvc remote modify --local`"
        )
    if '"' in url or not url.isprintable():
        raise KreproError(f"--remote: {url!r} holds a quote or a control character")
    value = f'"{url}"' if re.search(r"[#,']", url) else url
    section = f"['remote \"{DEFAULT_REMOTE}\"']\n    url = {value}\n    verify = true\n"
    if is_in_project or folder.exists():
        return {folder / "config": appended(folder / "config", section)}, None
    return {
        folder / "config": (_DVC_CORE + section).encode(),
        folder / ".gitignore": b"/config.local\n/tmp\n/cache\n",
    }, None


def _s3_remotes(folder: Path) -> list[str]:
    """Those of the config that is in git, the default first. None unless all of them are on S3."""
    from dvc.config import Config

    config = Config(str(folder)).load_one("repo")
    remotes = config.get("remote", {})
    if not all(str(each.get("url")).startswith("s3://") for each in remotes.values()):
        return []
    return sorted(remotes, key=lambda name: name != config.get("core", {}).get("remote"))
