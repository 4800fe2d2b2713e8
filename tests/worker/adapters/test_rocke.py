import re
import shutil
from dataclasses import replace

import pytest

from krepro.common.digests import digest_of
from krepro.errors import KreproError
from krepro.regen.compile import ReadyObject
from support import TILE
from support.tiny import cold_objects

REFERENCE = """
from krepro.authoring.numerics import Case, Expect, Launch, Tensor

def cases(spec, arch):
    data = Tensor("data", range(64), "i32")
    launches = [Launch((1, 1, 1), [data], kernel, block=(64, 1, 1)) for kernel in range(3)]
    yield Case("all three", launches, [Expect(data, data[...] + 111)])
"""


def add_library_op(project, name, rows, target="gfx950"):
    """Add an op whose source is `kernels/<name>.py` in the test double of rocKE."""
    project.write(
        f"rocke/{name}/op.yaml",
        f"producer: rocke\nsource: kernels/{name}.py\nbuilder: build_{name}\n"
        f"targets: [{target}]\nname: '{name}_{{size}}'\ninstances: {rows}\n",
    )


def test_a_kernel_def_is_lowered_by_the_named_checkout(empty, checkout, toolchain):
    add_library_op(empty, "empty", "[{size: 4}]")
    empty.add_library("rocke", checkout)
    assert empty.validate() == []
    (kernel,) = empty.compile()["empty_4"].built.kernels
    assert (kernel.symbol, kernel.arguments[0].name) == ("empty_4", "python_llvm22_gfx950")

    (checkout / "VERSION").write_text("1")
    empty.write("rocke/empty/kernels/empty.py", (checkout / "library/kernels/empty.py").read_text())
    empty.append("rocke/empty/kernels/empty.py", f"open('{checkout}/VERSION')\n")
    empty.write("rocke/empty/kernels/__init__.py", "")
    # The library's digest does not cover VERSION, so that file is hidden.
    assert "sees nothing outside" in empty.compile()["empty_4"].cause

    (checkout / "library/kernels/table.json").write_text("{}")
    with pytest.raises(KreproError, match=r"but toolchain\.rocke gives"):
        empty.validate()


def test_rocke_is_never_found_unless_the_toolchain_names_it(empty, toolchain):
    empty.add_op(TILE)
    empty.append(f"{TILE}/kernel.py", "import rocke\n")
    assert "the toolchain has no rocKE" in empty.validate()[0].cause


@pytest.mark.parametrize("has_the_helper", [True, False])
def test_one_kernels_key_is_its_ir_and_options_with_any_rocke(
    empty, checkout, has_the_helper, toolchain
):
    if not has_the_helper:
        (checkout / "platform/python/rocke/helpers/compile.py").unlink()
    add_library_op(empty, "empty", "[{size: 4}]")
    empty.add_library("rocke", checkout)
    (task,) = empty.prepare().plan.tasks
    key = {  # Existing locks hold digests of exactly this form.
        "ir": "define amdgpu_kernel void @empty_4(i32 %python_llvm22_gfx950) { ret void }",
        "options": ["-O3", "-mllvm", "-amdgpu-mfma-vgpr-form"],
    }
    expected = digest_of([task.setup.recipe.compiler_identity, "gfx950", key])
    assert empty.compile()["empty_4"].built.ir_sha256 == expected


def test_the_options_are_those_that_rocke_gives(empty, checkout, toolchain):
    source = checkout / "library/kernels/empty.py"
    source.write_text(
        source.read_text().replace('"mfma_vgpr_form": True', '"more_options": ["--unknown"]')
    )
    add_library_op(empty, "empty", "[{size: 4}]")
    empty.add_library("rocke", checkout)
    assert "--unknown" in empty.compile()["empty_4"].cause


def test_a_modules_kernels_share_one_object_and_one_note(empty, checkout, backend, tmp_path):
    add_library_op(empty, "staged", "[{size: [100, 200]}]", "gfx942")
    empty.add_library("rocke", checkout)
    made = empty.compile()
    first, second = made["staged_100"], made["staged_200"]
    assert [kernel.symbol for kernel in first.built.kernels] == ["start", "merge", "end"]
    assert [kernel.lds_bytes for kernel in first.built.kernels] == [256, 256, 256]
    assert first.code.count(b"amdhsa.kernels") == 1
    # The two objects differ only in a companion kernel.
    assert first.built.ir_sha256 != second.built.ir_sha256 and first.code != second.code
    elsewhere = cold_objects(empty, tmp_path / "elsewhere")
    assert elsewhere == {result.label: result.code for result in made.values()}


def test_the_ir_listing_of_a_module_shows_all_its_kernels(empty, checkout, toolchain):
    add_library_op(empty, "staged", "[{size: 100}]", "gfx942")
    empty.add_library("rocke", checkout)
    listing = empty.sh("krepro compile staged_100 --ir").out
    assert re.findall(r"define .*amdgpu_kernel void @(\w+)", listing) == ["start", "merge", "end"]


@pytest.mark.long
def test_numerics_runs_every_kernel_of_a_module(empty, checkout, backend):
    add_library_op(empty, "staged", "[{size: [100, 200]}]", "gfx942")
    empty.append("rocke/staged/op.yaml", "reference: reference.py\n")
    empty.write("rocke/staged/reference.py", REFERENCE)
    empty.add_library("rocke", checkout)
    empty.regenerate()
    (finding,) = empty.krepro("numerics", "--json").json["findings"]
    assert finding["path"].endswith("staged_200.hsaco")
    assert "data[0] is 211, not 111" in finding["message"]


def test_a_modules_kernels_must_agree_on_their_options(empty, checkout, toolchain):
    add_library_op(empty, "staged", "[{size: 1, last_options: -O1}]")
    empty.add_library("rocke", checkout)
    assert "but start has `-O3` and end has `-O3 -O1`" in empty.compile()["staged_1"].cause


def test_every_spelling_of_the_checkout_gives_the_same_lock(empty, checkout, toolchain, tmp_path):
    (checkout / "library/kernels/relative.py").write_text(
        "from . import empty\ndef build_relative(spec: empty.Spec):\n"
        "    return empty.build_empty(spec, arch=None)\n"
    )
    add_library_op(empty, "relative", "[{size: 4}]", "gfx942")
    empty.add_library("rocke", checkout)
    (tmp_path / "link").symlink_to(checkout)
    (empty / "inner").symlink_to(checkout / "library")
    shutil.copytree(checkout, empty / "rocke/relative/vendored")
    params = (empty / "params.yaml").read_text()

    def build_with(path):
        empty.write("params.yaml", params.replace(str(checkout), path))
        result = empty.compile(fresh=True)["relative_4"]
        assert isinstance(result, ReadyObject), result
        return result.built

    expected = build_with(str(checkout))
    assert expected.definitions.builder.module == "kernels.relative"
    for path in ("../checkout/", "../link", "inner/..", "rocke/relative/vendored"):
        assert build_with(path) == expected, path


def test_a_kernel_that_asks_for_the_direct_back_end_is_refused(empty, checkout, toolchain):
    with (checkout / "library/kernels/staged.py").open("a") as source:
        source.write(
            "def build_marked(spec: Spec):\n    module = build_staged(spec, arch=None)\n"
            "    module.companions['end']._rocke_code_object_backend = ['comgr', 'direct'][spec.size]\n"
            "    return module\n"
        )
    add_library_op(empty, "staged", "[{size: [0, 1]}]")
    empty.edit("rocke/staged/op.yaml", "build_staged", "build_marked")
    empty.add_library("rocke", checkout)
    results = empty.compile()
    assert isinstance(results["staged_0"], ReadyObject)
    assert "the kernel end asks for rocKE's `direct` back end" in results["staged_1"].cause

    # An earlier release compiled such a kernel, so a rebuild of its row must too.
    work = empty.prepare(names=["staged_1"])
    recorded = [replace(task, row=replace(task.row, is_recorded=True)) for task in work.plan.tasks]
    assert isinstance(next(iter(empty.compilation(work).compile(recorded))), ReadyObject)

    empty.append("rocke/staged/op.yaml", "environment: {ROCKE_CODEOBJ_BACKEND: direct}\n")
    assert "ROCKE_CODEOBJ_BACKEND asks for rocKE's `direct`" in empty.compile()["staged_0"].cause
    empty.edit("params.yaml", "rocke_backend: clang", "rocke_backend: direct")
    assert "direct" in empty.krepro("status").err
