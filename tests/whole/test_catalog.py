"""The real ops, cut down to a row each."""

import subprocess

import pytest

from support import CHECKOUT, CONV, Project

ROW = "[{dtype: bf16, head_dim: 64, causal: 1, has_bias: 0}]"
HEADER = "N,Hi,Wi,C,K,Y,X,pH,layout,groups"


@pytest.fixture(scope="module")
def catalog(tmp_path_factory, toolchain):
    project = Project.create(tmp_path_factory.mktemp("catalog") / "project")
    project.add_op("flydsl/attention", CHECKOUT / "flydsl/attention")
    project.add_catalog_op("flydsl/sdpa_rdna_decode", "gfx12-generic", ROW)
    project.add_catalog_op(
        "flydsl/rmsnorm_bwd", "gfx942", "[{n_max: 1024, dtype: f16, scale_f32: 0}]"
    )
    project.regenerate()
    assert project.krepro("descriptors").code == 0
    project.commit()
    return project


@pytest.mark.parametrize("compiler", ["cc -std=c11 -x c", "c++ -std=c++17 -x c++"])
def test_the_header_compiles_and_notices_a_moved_argument(catalog, program, compiler, tmp_path):
    program(compiler.split()[0])
    headers = catalog.tree("build/descriptors/include")
    text = b"".join(headers.values()).decode().replace("#pragma once", "")
    text += """
        static_assert(offsetof(flydsl_sdpa_rdna_decode_args, k) == 48, "");
        flydsl_sdpa_rdna_decode_merge_args merge;
        flydsl_rmsnorm_bwd_reduce_args reduce;"""
    command = f"{compiler} -Wall -Werror -fsyntax-only {tmp_path}/host"
    (tmp_path / "host").write_text(text)
    catalog.sh(command)
    (tmp_path / "host").write_text(text.replace("float scale;", "double scale;"))
    assert "causal_offset has moved" in catalog.sh(command, check=False).err


@pytest.mark.long
def test_an_attention_edit_leaves_rmsnorm_alone_and_fails_numerics(catalog, tmp_path):
    project = catalog.copy(tmp_path / "edited")
    project.edit("flydsl/attention/core.py", "query + problem.causal_offset", "query")
    project.regenerate()
    assert "sdpa_rdna_decode/gfx12-generic.dvc" in project.dirty()
    assert "rmsnorm" not in project.dirty()
    findings = project.krepro("numerics", "--json").findings
    assert {path.split("/")[1] for _, path in findings} == {"sdpa_rdna_decode"}


def test_the_second_kernels_signature_is_checked_too(catalog, tmp_path):
    project = catalog.copy(tmp_path / "edited")
    project.edit("flydsl/rmsnorm_bwd/op.yaml", ", dgamma_layout: *vector}", "}")
    (failure,) = project.compile().values()
    assert "rmsnorm_bwd_dweight_reduce_kernel_1" in str(failure)


@pytest.mark.parametrize(
    "op, instruction", [("sdpa_cdna", "v_mfma_f32_16x16x16"), ("sdpa_rdna", "v_wmma_f32_16x16x16")]
)
def test_every_prefill_object_uses_the_matrix_unit(program, op, instruction):
    objects = sorted((CHECKOUT / "flydsl" / op).glob("gfx*/*.hsaco"))
    if not objects:
        pytest.skip("the catalog is not built; run `make`")
    for path in objects:
        listing = subprocess.check_output([program("llvm-objdump-22"), "-d", path], text=True)
        assert instruction in listing, path


def test_unserved_requests_are_refused_with_their_row(empty, toolchain):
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
    refusals = {failure.place: failure.cause for failure in empty.validate()}
    assert len(refusals) == len(rows)
    for line, reason in enumerate(rows.values(), start=3):
        assert reason in refusals[f"{CONV}/requests.csv:{line}"]

    for column, reason in (("pH_end", "asymmetric padding"), ("Di", "3D convolutions")):
        empty.write(f"{CONV}/requests.csv", f"{HEADER},{column}\n1,8,8,32,32,3,3,1,NHWC,1,2")
        assert (
            f"requests.csv:2: refused: the row sets {column}, but {reason}"
            in empty.krepro("status").err
        )
