import subprocess

import pytest

from krepro.toolchain.client import scratch_worker
from support import TILE


def use_comgr(project, library):
    project.add_library("comgr", library)
    project.edit("params.yaml", "rocke_backend: clang", "rocke_backend: comgr")


@pytest.fixture
def comgr(optional_part):
    return optional_part("lib/libamd_comgr.so.2.*", "rocm-comgr")


@pytest.mark.parametrize("backend", ["clang", "comgr"])
def test_an_object_is_the_same_alone_first_or_last(empty, backend, request, toolchain):
    empty.add_op(TILE)
    if backend == "comgr":
        use_comgr(empty, request.getfixturevalue("comgr"))
    tasks = empty.prepare().plan.tasks
    assert empty.vet() == []

    def compiled(batch):
        with scratch_worker(empty.root) as worker:
            return {each.label: answer.code for each, answer in worker.compile(batch)}

    forwards = compiled(tasks)
    assert len(set(forwards.values())) == 6
    assert compiled(tasks[::-1]) == forwards
    assert all(compiled([each])[each.label] == forwards[each.label] for each in tasks)


def test_comgr_without_gfx950_says_so(empty, comgr, toolchain):
    empty.add_op(TILE)
    use_comgr(empty, comgr)
    empty.edit(f"{TILE}/op.yaml", "gfx942, gfx90a", "gfx950")
    assert "cannot compile for gfx950; name a newer library" in empty.vet()[0].cause


def test_comgrs_log_and_its_exits_become_failures(empty, comgr, toolchain):
    empty.add_op(TILE)
    use_comgr(empty, comgr)
    empty.append(f"{TILE}/op.yaml", "  - {steps: 5, options: -mllvm -no-such-flag}\n")
    empty.edit(f"{TILE}/kernel.py", "xor i32", "xnor i32")
    results = empty.compile(targets=["gfx942"])
    assert "expected instruction opcode" in results["tile_4"].cause
    assert "no-such-flag" in (empty / results["tile_5"].log).read_text()


def test_a_library_that_only_links_to_comgr_is_refused(empty, comgr, toolchain):
    (zig,) = toolchain.folder.glob("lib/*/site-packages/ziglang/zig")
    facade = empty / "libfacade.so"
    subprocess.run(
        [zig, "ld.lld", "-shared", comgr, "-rpath", comgr.parent, "-o", facade], check=True
    )
    empty.add_op(TILE)
    use_comgr(empty, facade)
    assert "only leads to" in empty.vet()[0].cause
