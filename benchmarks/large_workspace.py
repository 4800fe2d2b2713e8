"""Makes a workspace of very many objects with compiled locks, and without compiling any."""

import shutil
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import CHECKOUT, run
from krepro.common.digests import sha256
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, Lock
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.regen.swap import NewFolder, swap

_ORIGINAL = Folder("flydsl/rmsnorm", "gfx942")


def make(place: Path, ops: int, rows: int) -> None:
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
    fill(place, Workspace(CHECKOUT), _ORIGINAL)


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


def fill(place: Path, source: Workspace, original: Folder) -> None:
    """Record every row of the workspace at `place` with a copy of an object of `original`."""
    lock = source.lock(original)
    if lock is None:
        raise SystemExit(f"{original.path} has not been built; run `make`")
    originals = [
        (built, (source.root / original.path / built.file).read_bytes())
        for built in lock.objects.values()
    ]
    workspace = Workspace(place)
    swap(workspace, (_copy_objects(op, lock, originals) for op in workspace.ops.values()), [])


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
