import json
import shutil
import subprocess

import pytest

from krepro.errors import KreproError
from krepro.toolchain.client import scratch_worker
from support import OPS, SHARDS

TILE, CONV = "rocke/tile", "rocke/conv_fwd"
HEADER = "N,Hi,Wi,C,K,Y,X,pH,layout,groups"

pytestmark = pytest.mark.usefixtures("toolchain")


def add_library(project, key, path):
    digest = project.krepro("toolchain", "digest", path).out.strip()
    project.edit(
        "params.yaml",
        "toolchain:\n",
        f"toolchain:\n  {key}: {{path: '{path}', sha256: '{digest}'}}\n",
    )


def use_comgr(project, library):
    add_library(project, "comgr", library)
    project.edit("params.yaml", "rocke_backend: clang", "rocke_backend: comgr")


@pytest.fixture
def comgr(optional_part):
    return optional_part("lib/libamd_comgr.so.2.*", "rocm-comgr")


@pytest.mark.parametrize("backend", ["clang", "comgr"])
def test_an_object_is_the_same_alone_first_or_last(empty, backend, request):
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


def test_comgr_without_gfx950_says_so(empty, comgr):
    empty.add_op(TILE)
    use_comgr(empty, comgr)
    empty.edit(f"{TILE}/op.yaml", "gfx942, gfx90a", "gfx950")
    assert "cannot compile for gfx950; name a newer library" in empty.vet()[0].cause


def test_comgrs_log_and_its_exits_become_failures(empty, comgr):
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


def test_a_kernel_def_is_lowered_by_the_named_checkout(empty, tmp_path):
    checkout = shutil.copytree(OPS.with_name("rocke_double"), tmp_path / "checkout")
    empty.write(
        "rocke/empty/op.yaml",
        "producer: rocke\nsource: kernels/empty.py\nbuilder: build_empty\n"
        "targets: [gfx950]\nname: 'empty_{size}'\ninstances: [{size: 4}]\n",
    )
    add_library(empty, "rocke", checkout)
    assert empty.vet() == []
    (kernel,) = empty.compile()["empty_4"].built.kernels
    assert (kernel.symbol, kernel.arguments[0].name) == ("empty_4", "python_llvm22_gfx950")

    (checkout / "VERSION").write_text("1")
    empty.write("rocke/empty/kernels/empty.py", (checkout / "library/kernels/empty.py").read_text())
    empty.append("rocke/empty/kernels/empty.py", f"open('{checkout}/VERSION')\n")
    empty.write("rocke/empty/kernels/__init__.py", "")
    assert empty.compile()["empty_4"].built.gap == "outside"  # the digest does not cover that file

    (checkout / "library/kernels/table.json").write_text("{}")
    with pytest.raises(KreproError, match=r"but toolchain\.rocke gives"):
        empty.vet()


def test_rocke_is_never_found_unless_the_toolchain_names_it(empty):
    empty.add_op(TILE)
    empty.append(f"{TILE}/kernel.py", "import rocke\n")
    assert "the toolchain has no rocKE" in empty.vet()[0].cause


def test_unserved_requests_are_refused_with_their_row(empty):
    empty.add_catalog_op(CONV, "gfx950", "[{table: requests.csv, tile_k: 64, dtype: fp16}]")
    rows = {
        "1,8,8,32,32,3,3,1,NHWC,2": "grouped",
        "1,8,8,32,32,3,3,1,NDHWC,1": "3D",
        "1,8,8,32,32,3,3,1,NCHW,1": "channels-first",
        "512,224,224,64,8,3,3,1,NHWC,1": "oversized: the input",
        "128,224,224,1,8,1,1,0,NHWC,1": "oversized: the grid",
        "1,2,2,32,32,3,3,0,NHWC,1": "larger than the padded image",
    }
    empty.write(f"{CONV}/requests.csv", "\n".join([HEADER, "1,8,8,32,32,3,3,1,NHWC,1", *rows]))
    refusals = {failure.place: failure.cause for failure in empty.vet()}
    assert len(refusals) == len(rows)
    for line, reason in enumerate(rows.values(), start=3):
        assert reason in refusals[f"{CONV}/requests.csv:{line}"]

    for column, reason in (("pH_end", "asymmetric padding"), ("Di", "3D convolutions")):
        empty.write(f"{CONV}/requests.csv", f"{HEADER},{column}\n1,8,8,32,32,3,3,1,NHWC,1,2")
        assert (
            f"requests.csv:2: refused: the row sets {column}, but {reason}"
            in empty.krepro("status").err
        )


def test_a_refused_row_stops_snakemake_before_anything_compiles(empty):
    empty.add_op(TILE)
    empty.append(f"{TILE}/op.yaml", "  - {steps: 5, stesp: 1}\n")
    assert "did you mean 'steps'" in empty.sh("snakemake regen", check=False).err
    assert json.loads((empty / "build/regen.json").read_text())["compiled"] == 0


def test_both_producers_share_an_archive_and_all_27_fields_are_bound(built):
    built.edit("flydsl/scale/op.yaml", "gfx942, gfx12-generic", "gfx950")
    built.add_catalog_op(
        CONV, "gfx950", "[{N: 1, Hi: 8, Wi: 8, C: 8, K: 8, Y: 1, X: 1, dtype: bf16, tile_k: 64}]"
    )
    built.regenerate()
    built.krepro("pack")
    assert built.krepro("check-shards", "--json").json["entries"] == 3
    assert len(list((built / SHARDS).rglob("*.kpack"))) == 1

    path = f"{SHARDS}/gfx950/rocKE/conv_fwd/gfx950/rocke_conv_fwd.kdp.json"
    pack = json.loads((built / path).read_text())
    (consumer,) = pack["provenance"]["specialization_contract"]["consumers"]
    assert len(consumer["bindings"]) == 27 and consumer["matcher_only_fields"] == []
    assert list(pack["kernelDescriptors"][0]["metadata"]) == consumer["metadata_fields"]
    built.edit(path, '"tile_k":64', '"tile_k":128')
    assert "spec that was compiled" in built.krepro("check-shards").out
