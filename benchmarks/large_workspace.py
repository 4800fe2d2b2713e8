"""Makes a workspace of very many objects with compiled locks, and without compiling any.

Usage: python -m benchmarks.large_workspace PLACE OPS ROWS [--without-dvc]
"""

import argparse
import gc
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import CHECKOUT, run
from krepro.common.digests import sha256
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, Lock
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.regen.swap import NewFolder, commit_swap, swap
from krepro.workspace.checks.leftovers import JOURNAL

_ORIGINAL = Folder("flydsl/rmsnorm", "gfx942")


def make(place: Path, ops: int, rows: int, *, with_dvc: bool = True) -> None:
    """Make a workspace of `ops` ops, each with a table of `rows` rows of RMSNorm for gfx942.

    Each row gets a copy of one of the catalog's objects, with that object's recorded inputs and
    launches. All of them go into one shard, which takes the most memory to pack and check.
    """
    run(f"krepro init --empty '{place}'", place.parent)
    for folder in ("flydsl/blocks", _ORIGINAL.op_path):
        left_out = shutil.ignore_patterns("gfx*", "op.yaml", ".gitignore", "__pycache__")
        shutil.copytree(CHECKOUT / folder, place / folder, ignore=left_out)
    for number in range(ops):
        _declare_op(place / f"flydsl/op{number}", rows)
    fill(place, Workspace(CHECKOUT), _ORIGINAL, with_dvc=with_dvc)


def _declare_op(folder: Path, rows: int) -> None:
    original = (CHECKOUT / _ORIGINAL.op_path / "op.yaml").read_text()
    folder.mkdir()
    (folder / "op.yaml").write_text(
        "producer: flydsl\nsource: ../rmsnorm/kernel.py\nbuilder: build\nimport_path: [..]\n"
        f'reference: false\ntargets: [{_ORIGINAL.target}]\nname: "rmsnorm_{{dtype}}_n{{N}}"\n'
        "defaults: {dtype: bf16, block_threads: 256, scale_f32: 0, store_rstd: 0}\n"
        f"instances: [{{table: rows.csv}}]\n{original[original.index('kernels:') :]}"
    )
    (folder / "rows.csv").write_text("N\n" + "".join(f"{8 * n + 8}\n" for n in range(rows)))


def fill(place: Path, source: Workspace, original: Folder, *, with_dvc: bool = True) -> None:
    """Record every row of the workspace at `place` with a copy of an object of `original`."""
    lock = source.lock(original)
    if lock is None:
        raise SystemExit(f"{original.path} has not been built; run `make`")
    originals = [
        (built, (source.root / original.path / built.file).read_bytes())
        for built in lock.objects.values()
    ]
    workspace = Workspace(place)
    folders = (_copy_objects(op, lock, originals) for op in workspace.ops.values())
    if with_dvc:
        swap(workspace, folders, [])
    else:
        _swap_without_dvc(workspace, folders)


def _swap_without_dvc(workspace: Workspace, folders: Iterable[NewFolder]) -> None:
    """Put each op's one folder and its records in place, and leave DVC's cache empty.

    That halves the time. The commands that pack and check intact folders never look into the cache.
    """
    commit_swap(workspace, folders, [])
    staging = (workspace.root / JOURNAL).parent
    for number, folder in enumerate(workspace.folders()):
        for staged in (staging / str(number)).iterdir():
            staged.rename(workspace.root / (folder.path + staged.name.removeprefix("new")))
    shutil.rmtree(staging)


def _copy_objects(op: Op, lock: Lock, originals: list[tuple[BuiltObject, bytes]]) -> NewFolder:
    objects, code = {}, {}
    for number, instance in enumerate(op.instances):
        built, content = originals[number % len(originals)]
        # Bytes after an ELF file's end make each copy distinct, so that none is stored once for all.
        content += f"{op.name} {number}".encode()
        code[instance.name] = content
        objects[instance.name] = replace(
            built,
            name=instance.name,
            file=instance.file,
            sha256=sha256(content),
            size=len(content),
            priority=instance.priority,
            row=instance.row,
            spec=built.spec | instance.row,
        )
    recipe = replace(lock.recipe, settings=op.settings)
    return NewFolder(op, lock.target, recipe, objects, code)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=make.__doc__)
    parser.add_argument("place", type=Path)
    parser.add_argument("ops", type=int)
    parser.add_argument("rows", type=int)
    parser.add_argument("--without-dvc", dest="with_dvc", action="store_false")
    arguments = parser.parse_args()
    gc.disable()
    make(arguments.place.absolute(), arguments.ops, arguments.rows, with_dvc=arguments.with_dvc)
