"""Create a workspace, in a new repository or inside an existing one, without overwriting a file."""

import json
import os
import re
from pathlib import Path

from krepro import bundled
from krepro.errors import KreproError
from krepro.formats import kpack
from krepro.model.workspace import Workspace
from krepro.setup.dvc_config import plan_dvc_config
from krepro.storage.files import content_with_lines, list_files, read_if_present, write_atomically
from krepro.storage.git import Git
from krepro.workspace import old_folders
from krepro.workspace.merges import MERGE_RULES

# The requirements are copied, so that upgrading krepro never changes a workspace's toolchain.
_COPIED_FILES = (
    "Snakefile",
    "dvc.yaml",
    "params.yaml",
    "workflow/envs/toolchain.in",
    "workflow/envs/toolchain.lock",
)
_STARTER_ROOTS = ("flydsl", "rocke")
# This matches the line that `_create_workspace` may append to params.yaml.
_REMOTE_LINE = re.compile(rb"\nremote: .*  # that new pointers name\n")
_IGNORE_LINES = {
    ".gitignore": ["/build/", "/.snakemake/", "__pycache__/"],
    ".dvcignore": [".snakemake/", "__pycache__/"],
}


def initialise(root: Path, *, empty: bool, remote: str | None, with_ci: bool = False) -> list[Path]:
    """Create a workspace at `root`, and return the files that were written or appended to.

    With `empty`, the starter ops are left out. With `with_ci` and no `remote`, an existing
    workspace gets only the CI files.
    """
    exists = is_a_workspace(root)
    if not exists:
        _require_outside_op_roots(root)
    adds_only_ci = with_ci and exists and remote is None
    written = []
    if not adds_only_ci:
        written += _create_workspace(root, empty=empty, remote=remote)
    if with_ci:
        written += _add_ci(root)
    return written


def is_a_workspace(folder: Path) -> bool:
    """Return whether a folder has a Snakefile and a params.yaml, as other DVC projects may too."""
    return all((folder / name).is_file() for name in ("Snakefile", "params.yaml"))


def _require_outside_op_roots(root: Path) -> None:
    """Raise if `root` lies in a folder where another workspace keeps its ops."""
    for outer in filter(is_a_workspace, root.parents):
        try:
            op_roots = Workspace(outer).params.roots
        except KreproError:  # The folder is some other DVC project.
            continue
        if any(root.is_relative_to(outer / op_root) for op_root in op_roots):
            raise KreproError(
                f"{root}: is where the workspace {outer} keeps its ops; "
                "name that workspace, or a folder elsewhere"
            )


def _create_workspace(root: Path, *, empty: bool, remote: str | None) -> list[Path]:
    """Write a workspace's files, create a git repository if needed, and return the changed files."""
    files = {root / name: content for name, content in _read_templates(empty=empty).items()}
    for path, content in files.items():
        existing = _REMOTE_LINE.sub(b"", read_if_present(path) or b"")
        if os.path.lexists(path) and existing != content:
            raise KreproError(
                f"{path}: exists, and init overwrites nothing; name a new sub-folder instead"
            )
    root.mkdir(parents=True, exist_ok=True)
    git_prefix = Git(root).prefix
    dvc_config = plan_dvc_config(root, git_prefix, remote)
    files |= dvc_config.files
    if (root / "params.yaml").exists():
        del files[root / "params.yaml"]
    elif dvc_config.existing_remote:
        line = f"\nremote: {json.dumps(dvc_config.existing_remote)}  # that new pointers name\n"
        files[root / "params.yaml"] += line.encode()
    for name, lines in _IGNORE_LINES.items():
        files[root / name] = content_with_lines(root / name, lines)
    files[root / ".gitattributes"] = _plan_gitattributes(root / ".gitattributes")

    if git_prefix is None:
        Git(root).create()
    changed = [path for path, content in files.items() if read_if_present(path) != content]
    for path in changed:
        write_atomically(path, files[path])
    old_folders.move_out_of_the_checkout(root)
    return changed


def _read_templates(*, empty: bool) -> dict[str, bytes]:
    """Return the files that a new workspace starts with, by relative path."""
    files = {name: (bundled.ROOT / name).read_bytes() for name in _COPIED_FILES}
    folders = {"profiles": "profiles"}
    if not empty:
        folders |= {name: f"examples/{name}" for name in _STARTER_ROOTS}
    for name, source in folders.items():
        for path, entry in list_files(bundled.ROOT / source, f"{name}/").items():
            if "__pycache__" not in path:
                files[path] = Path(entry).read_bytes()
    zstd_setting = f"zstd: {kpack.ZSTD_VERSION}".encode()
    files["params.yaml"] = re.sub(rb"zstd: \S+", zstd_setting, files["params.yaml"])
    # Only the user can say what their kernels' licence is.
    files["params.yaml"] = files["params.yaml"].replace(b"\nlicense: ", b"\n# license: ")
    return files


def _plan_gitattributes(path: Path) -> bytes:
    """Return the content of `.gitattributes`, with the rules for line endings and merges added.

    If the file exists, the repository has its own rules, and krepro sets the line endings only of
    the files that krepro and DVC write.
    """
    if read_if_present(path):
        lines = [f"{pattern} text eol=lf" for pattern in ("*.dvc", "*.sha256", "dvc.lock")]
    else:
        lines = ["* text=auto eol=lf"]
    return content_with_lines(path, [*lines, *MERGE_RULES])


def _add_ci(root: Path) -> list[Path]:
    """Write the missing CI files, and return their paths.

    An existing workflow is left alone, since users edit it. Any other file that differs is an error.
    """
    from krepro.setup.ci_workflow import generate_ci_files

    Workspace(root)  # This raises if the folder is some other DVC project.
    new_files = {}
    for path, content in generate_ci_files(root, Git(root).prefix or "").items():
        is_existing_workflow = path.suffix == ".yml" and path.exists()
        if is_existing_workflow or read_if_present(path) == content:
            continue
        if os.path.lexists(path):
            raise KreproError(
                f"{path}: exists, and init overwrites nothing; delete it to get a new one"
            )
        new_files[path] = content
    for path, content in new_files.items():
        write_atomically(path, content)
    return list(new_files)
