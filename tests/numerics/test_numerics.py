import shutil

import pytest

from support import ASSEMBLY, CHECKOUT, CONV, CONV_ROW, RMSNORM, RMSNORM_ROW, SCALE


@pytest.mark.long
def test_a_pass_is_cached_until_the_reference_changes(empty, toolchain):
    empty.add_catalog_op(RMSNORM, "gfx11-generic", RMSNORM_ROW)
    output = empty.sh("snakemake numerics").out
    assert "numerics: 1 object passed 7 cases (0 from the cache" in output
    assert empty.krepro("numerics", "--json").json["cached"] == 1
    empty.edit(f"{RMSNORM}/reference.py", "+ epsilon)", "+ 2 * epsilon)")
    assert empty.krepro("numerics", "--json").codes == {"numerics-failed"}


def test_other_tilings_and_the_default_epilogue_pass_and_sampling_is_reported(empty, toolchain):
    variants = "tile_k: 64, tile_m: 128, tile_n: 128, name: wide, K: 3000, Hi: 99}"
    rows = [
        CONV_ROW[1:-1].replace("}", ", epilogue: default}"),
        "{N: 2, Wi: 9, C: 8, Y: 1, X: 1, " + variants,
    ]
    empty.add_catalog_op(CONV, "gfx950", f"[{', '.join(rows)}]")
    empty.regenerate()
    outcome = empty.krepro("numerics", "--json", "--verbose")
    assert (outcome.json["passed"], outcome.json["sampled"]) == (2, [f"{CONV}/gfx950/wide"])
    assert "workgroups sampled" in outcome.err


def test_an_op_without_a_reference_does_not_pass(built):
    assert built.krepro("numerics", "--json").codes == {"no-reference"}
    built.append(f"{SCALE}/op.yaml", "reference: false\n")
    outcome = built.krepro("numerics", "--json")
    assert (outcome.code, outcome.json["exempt"]) == (0, [SCALE])


FILL = """
import numpy as np
from krepro.authoring.numerics import Case, Expect, Launch, Tensor

def cases(spec, arch):
    assert spec.get("file", "fill.co") == getattr(spec, "file", "fill.co") == "fill.co"
    out = Tensor.output("D", [128], "f32")
    launch = Launch((2, 1, 1), [out, 2.5], block=(64, 1, 1), host={"elements": 128})
    yield Case("two workgroups", [launch], [Expect(out, 2.5)])
"""


def test_assembly_and_prebuilt_objects_have_references_too(empty, toolchain, tmp_path):
    empty.add_op(ASSEMBLY, CHECKOUT / "examples" / ASSEMBLY)
    empty.regenerate()
    (tmp_path / "vendor").mkdir()
    shutil.copy(empty / ASSEMBLY / "gfx942/fill.hsaco", tmp_path / "vendor/fill.co")
    (tmp_path / "vendor/LICENSE").write_text("A licence.")
    imported = empty.krepro(
        "import", tmp_path / "vendor", "--op", "vendor", "--origin", "a vendor", "--license", "MIT"
    )
    assert imported.code == 0, imported.text
    empty.write("external/vendor/reference.py", FILL)
    empty.append("external/vendor/op.yaml", "reference: reference.py\n")
    assert empty.krepro("numerics", "--json").json["engines"] == {"machine": 3}
    assert empty.krepro("numerics", "--names", "*.co", "--json").json["passed"] == 1

    empty.edit(
        f"{ASSEMBLY}/fill.s",
        "s_waitcnt lgkmcnt(0)",
        "v_cubeid_f32 v1, 0, 0, 0\n v_lerp_u8 v1, 0, 0, 0",
    )
    empty.regenerate()
    refused = empty.krepro("numerics", "--ops", "fill", "--json")
    assert (refused.code, refused.codes) == (1, {"numerics-cannot-run"})
    assert "lacks v_cubeid_f32, v_lerp_u8" in refused.out


def test_an_object_that_is_damaged_or_not_pulled_does_not_pass(empty, toolchain):
    empty.add_catalog_op(RMSNORM, "gfx942", RMSNORM_ROW)
    empty.regenerate()
    (stored,) = (empty / RMSNORM).glob("gfx942/*.hsaco")
    assert "1 ran as machine code" in empty.krepro("numerics").out
    empty.flip(stored)
    assert empty.krepro("numerics", "--json").codes == {"data-damaged"}

    empty.sh(f"rm -rf {RMSNORM}/gfx942 .dvc/cache {empty.cache}")
    outcome = empty.krepro("numerics")
    assert outcome.code == 1 and "dvc pull" in outcome.out


def test_a_declared_kernel_that_no_case_launches_does_not_pass(twice):
    twice.append("external/twice/twice.hip", "KERNEL other(float *y) { y[THREAD] = 0; }\n")
    twice.append("external/twice/op.yaml", "kernels: [{symbol: twice}, {symbol: other, role: b}]\n")
    twice.regenerate()
    outcome = twice.krepro("numerics", "--ops", "twice", "--json")
    assert (outcome.code, outcome.codes) == (1, {"numerics-not-run"})


def test_a_broken_reference_gives_one_error(twice):
    twice.edit("external/twice/op.yaml", "[gfx942]", "[gfx942, gfx950]")
    twice.regenerate()
    twice.edit("external/twice/reference.py", "np.arange", "np.arrange")
    (finding,) = twice.krepro("numerics", "--ops", "twice", "--json").json["findings"]
    assert "arrange" in finding["message"] and "1 more" in finding["message"]
    twice.append("external/twice/reference.py", "import no_such_module\n")
    (finding,) = twice.krepro("numerics", "--ops", "twice", "--json").json["findings"]
    assert "no_such_module" in finding["message"] and "1 more" in finding["message"]


STARTS_A_THREAD = """
from concurrent.futures import ThreadPoolExecutor

POOL = ThreadPoolExecutor(1)
POOL.submit(int).result()
all_cases = cases

def cases(spec, arch):
    return POOL.submit(list, all_cases(spec, arch)).result(timeout=10)
"""


def test_a_reference_may_start_a_thread_when_it_is_imported(twice):
    twice.append("external/twice/reference.py", STARTS_A_THREAD)
    assert twice.krepro("numerics", "--ops", "twice", "--json").json["passed"] == 1


@pytest.mark.long
def test_a_race_in_global_memory_fails_although_the_values_are_right(twice):
    twice.edit("external/twice/twice.hip", "y[THREAD] = 2 * x[THREAD]", "y[THREAD] += x[THREAD]")
    reference = "external/twice/reference.py"
    twice.edit(reference, 'Tensor.output("y", [64], "f32")', 'Tensor("y", np.zeros(64), "f32")')
    twice.edit(reference, "(1, 1, 1)", "(2, 1, 1)")
    twice.regenerate()
    (finding,) = twice.krepro("numerics", "--ops", "twice", "--json").json["findings"]
    assert "has a race in global memory, at byte 0 of y" in finding["message"]
    twice.edit(reference, "2 * x[...])]", '2 * x[...])], allow=["global-race"]')
    assert twice.krepro("numerics", "--ops", "twice", "--json").json["passed"] == 1


COVERS_SOME = """
from krepro.authoring.numerics import NotCovered
all_cases = cases

def cases(spec, arch):
    if arch == "gfx950":
        raise NotCovered("nobody knows its numbers")
    yield from all_cases(spec, arch)
"""
REFERENCE = "external/twice/reference.py"


def test_every_command_names_the_objects_that_a_reference_does_not_cover(twice):
    twice.edit("external/twice/op.yaml", "[gfx942]", "[gfx942, gfx950]")
    twice.append(REFERENCE, COVERS_SOME)
    twice.regenerate()
    twice.commit()
    label = "external/twice/gfx950/twice"
    expected = {("numerics-not-covered", f"{label}.hsaco")}

    text = twice.krepro("numerics", "--ops", "twice").out
    assert "nobody knows its numbers" in text and "1 object not covered" in text
    checked = twice.krepro("numerics", "--ops", "twice", "--json")
    assert (checked.code, checked.findings) == (0, expected)
    assert (checked.json["passed"], checked.json["not_covered"]) == (1, [label])
    published = twice.krepro("publish", "--ops", "twice", "--json")
    assert (published.code, published.findings) == (0, expected)
    assert (published.json["passed_numerics"], published.json["not_covered"]) == (1, [label])
    report = twice.krepro("report")
    assert report.code == 0 and "no reference covers 1 object" in report.out
    assert "not covered: 1" in (twice / "build/report.html").read_text()

    alone = twice.krepro("numerics", "--ops", "twice", "--targets", "gfx950", "--json")
    assert (alone.code, alone.codes) == (1, {"numerics-not-covered", "nothing-to-check"})
    twice.edit(REFERENCE, 'raise NotCovered("nobody knows its numbers")', "return")
    silent = twice.krepro("numerics", "--ops", "twice", "--json")
    assert (silent.code, silent.findings) == (1, {("numerics-failed", f"{label}.hsaco")})
    assert "yields no case" in silent.out


def test_not_covered_cannot_hide_a_case_that_ran(twice):
    twice.append(REFERENCE, f"{COVERS_SOME}    raise NotCovered('the rest')\n")
    outcome = twice.krepro("numerics", "--ops", "twice")
    assert outcome.code == 1 and "raises NotCovered after a case" in outcome.out
