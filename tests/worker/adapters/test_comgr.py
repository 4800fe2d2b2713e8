import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from krepro.toolchain.client import scratch_worker
from support import CONV, CONV_ROW, TILE
from support.tiny import add_builder

REPORTS_ITS_FLAVOR = """
import ctypes, os

def supports(spec):
    comgr = ctypes.CDLL(os.environ["ROCKE_COMGR_LIB"])
    actions = ctypes.c_int.in_dll(comgr, "actions_run").value
    return False, f"{os.environ['ROCKE_LLVM_FLAVOR']} after {actions} actions"
"""


@pytest.fixture
def zig(toolchain):
    (program,) = toolchain.folder.glob("lib/*/site-packages/ziglang/zig")
    return program


@pytest.fixture
def use_fake_comgr(empty, use_comgr, zig, tmp_path):
    """A function that installs a fake comgr, and an op whose refusal reports the flavor in use."""

    def use(llvm_major):
        source = Path(__file__).with_name("fake_comgr.c")
        flags = ["-fPIC", f'-DLLVM_MAJOR="{llvm_major}"']
        subprocess.run([zig, "clang", *flags, "-c", source, "-o", tmp_path / "fake.o"], check=True)
        subprocess.run(
            [zig, "ld.lld", "-shared", "fake.o", "-o", "fake.so"], cwd=tmp_path, check=True
        )
        use_comgr(tmp_path / "fake.so")
        add_builder(empty, "rocke/k")
        empty.append("rocke/k/kernel.py", REPORTS_ITS_FLAVOR)

    return use


@pytest.mark.long
def test_an_object_is_the_same_alone_first_or_last(empty, backend):
    empty.add_op(TILE)
    tasks = empty.prepare().plan.tasks
    assert empty.validate() == []

    def compiled(batch):
        with scratch_worker(empty.root) as worker:
            return {task.label: answer.code for task, answer in worker.compile(batch)}

    forwards = compiled(tasks)
    assert len(set(forwards.values())) == 6
    assert compiled(tasks[::-1]) == forwards
    assert all(compiled([task])[task.label] == forwards[task.label] for task in tasks)


def test_a_comgr_without_gfx950_is_reported(empty, comgr2, use_comgr, toolchain):
    empty.add_op(TILE)
    use_comgr(comgr2)
    empty.edit(f"{TILE}/op.yaml", "gfx942, gfx90a", "gfx950")
    assert "cannot compile for gfx950; name a newer library" in empty.validate()[0].cause


def test_comgrs_log_and_its_exits_become_failures(empty, comgr2, use_comgr, toolchain):
    empty.add_op(TILE)
    use_comgr(comgr2)
    empty.append(f"{TILE}/op.yaml", "  - {steps: 5, options: -mllvm -no-such-flag}\n")
    empty.edit(f"{TILE}/kernel.py", "xor i32", "xnor i32")
    results = empty.compile(targets=["gfx942"])
    assert "expected instruction opcode" in results["tile_4"].cause
    assert "no-such-flag" in (empty / results["tile_5"].log).read_text()


def test_a_library_that_only_links_to_comgr_is_refused(empty, comgr2, use_comgr, zig):
    facade = empty / "libfacade.so"
    subprocess.run(
        [zig, "ld.lld", "-shared", comgr2, "-rpath", comgr2.parent, "-o", facade], check=True
    )
    empty.add_op(TILE)
    use_comgr(facade)
    assert "only leads to" in empty.validate()[0].cause


@pytest.mark.parametrize(
    ("llvm", "flavor"),
    [(19, "llvm20"), (21, "llvm20"), (22, "llvm22"), (23, "llvm23"), (24, "llvm24")],
)
def test_the_flavor_follows_comgrs_llvm_which_is_queried_in_another_process(
    empty, use_fake_comgr, llvm, flavor
):
    use_fake_comgr(llvm)
    assert f"{flavor} after 0 actions" in empty.validate()[0].cause


@pytest.mark.parametrize(
    ("llvm", "cause"), [(25, "has LLVM 25"), ("unknown", "does not say which LLVM it has")]
)
def test_an_unknown_llvm_needs_its_flavor_set(empty, use_fake_comgr, checkout, llvm, cause):
    use_fake_comgr(llvm)
    empty.add_library("rocke", checkout)
    (failure,) = empty.validate()
    assert cause in failure.cause and "set toolchain.llvm_flavor" in failure.cause
    empty.edit("params.yaml", "toolchain:\n", "toolchain:\n  llvm_flavor: llvm24\n")
    assert "llvm24 after 0 actions" in empty.validate()[0].cause


@pytest.mark.parametrize("library", ["comgr2", "comgr3"])
def test_querying_the_llvm_version_leaves_no_trace_in_the_lock(
    empty, library, use_comgr, checkout, request, toolchain
):
    use_comgr(request.getfixturevalue(library))
    empty.add_library("rocke", checkout)
    add_builder(empty, "rocke/k")
    queried = empty.compile()["k1"].built
    empty.edit("params.yaml", "toolchain:\n", "toolchain:\n  llvm_flavor: llvm20\n")
    configured = empty.compile()["k1"].built
    assert (queried.sha256, queried.inputs, queried.gap) == (
        configured.sha256,
        configured.inputs,
        configured.gap,
    )
    assert queried.ir_sha256 != queried.sha256  # They are equal if a file is left behind.


@pytest.mark.long
def test_the_catalogs_convolution_is_right_on_comgr_3(empty, comgr3, use_comgr, toolchain):
    use_comgr(comgr3)
    empty.add_catalog_op(CONV, "gfx950", CONV_ROW)
    empty.regenerate()
    outcome = empty.krepro("numerics")
    assert outcome.code == 0, outcome.text


@pytest.mark.parametrize("library", ["comgr2", "comgr3"])
def test_comgr_gives_a_listing(empty, use_comgr, library, request, toolchain):
    use_comgr(request.getfixturevalue(library))
    add_builder(empty, "rocke/k")
    work = empty.prepare()
    with scratch_worker(empty.root) as worker:
        ((_, answer),) = worker.compile([replace(work.plan.tasks[0], listings=("isa",))])
    assert "s_endpgm" in answer.listings["isa"]
