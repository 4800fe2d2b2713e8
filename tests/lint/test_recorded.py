"""Check lint in a workspace: acceptances, imports, `publish`, the report and earlier commits."""

import json
import shutil

import pytest

from support import REMOTE
from support.linting import assembly

OP = "external/asm"
OBJECT = f"{OP}/gfx942/asm.hsaco"
EARLY = "v_mfma_f32_16x16x16_f16 v[4:7], v[0:1], v[2:3], 0; v_mov_b32 v9, v4"


def write_kernel(project, body):
    project.write(f"{OP}/k.s", assembly([body], "gfx942"))
    project.regenerate()


@pytest.fixture(scope="module")
def _faulty(_tiny, tmp_path_factory):
    project = _tiny.copy(tmp_path_factory.mktemp("faulty") / "project")
    project.write(
        f"{OP}/op.yaml", "producer: assembly\nsource: k.s\ntargets: [gfx942]\nname: asm\n"
    )
    write_kernel(project, EARLY)
    project.commit("Add a kernel that reads too early")
    return project


@pytest.fixture
def faulty(_faulty, tmp_path, toolchain):
    project = _faulty.copy(tmp_path / "faulty")
    project.cache = tmp_path / "cache"
    return project


def test_a_finding_stops_publish_and_fails_the_report_until_the_op_accepts_it(faulty):
    assert "not run: 3" in faulty.sh("krepro report && cat build/report.html").out
    outcome = faulty.krepro("publish", "--json")
    assert (outcome.code, outcome.codes, faulty.tree(REMOTE)) == (1, {"lint-hazard"}, {})
    (finding,) = faulty.krepro("lint", "--json").json["findings"]
    assert (finding["path"], finding["rule"]) == (OBJECT, "mfma-to-valu")
    assert faulty.krepro("report", "--json").codes == {"lint-hazard"}
    assert (
        faulty.krepro("lint", "--ops", "k").code == faulty.krepro("lint", "--names", "k*").code == 0
    )

    entry = "accept_lint:\n  - {rule: mfma-to-valu, reason: the value is unused, address: 0x10}\n"
    faulty.append(f"{OP}/op.yaml", entry)
    assert faulty.krepro("lint", "--json").codes == {"lint-hazard", "lint-acceptance-unused"}
    faulty.edit(f"{OP}/op.yaml", "0x10", f"{finding['address']:#x}, name: 'as*', target: gfx942")
    outcome = faulty.krepro("lint", "--json", "--sarif", "build/lint.sarif")
    assert (outcome.code, outcome.json["findings"], outcome.json["clean"]) == (0, [], 2)
    assert outcome.json["accepted"] == [finding | {"reason": "the value is unused"}]
    (result,) = json.loads((faulty / "build/lint.sarif").read_text())["runs"][0]["results"]
    assert result["suppressions"][0]["justification"] == "the value is unused"
    assert faulty.krepro("report").code == faulty.krepro("status").code == 0
    assert faulty.krepro("publish", "--json").json["passed_lint"] == 2

    faulty.edit(f"{OP}/op.yaml", "the value is unused", "' '")
    assert faulty.krepro("lint").code == 2


def test_code_that_cannot_be_followed_fails_lint_publish_and_the_report(faulty):
    faulty.write(f"{OP}/k.s", assembly(["s_setpc_b64 s[0:1]"], "gfx942"))
    faulty.regenerate()
    for command in ("lint", "publish", "report"):
        outcome = faulty.krepro(command, "--json")
        assert outcome.code == 1 and "lint-not-checked" in outcome.codes


def test_a_stale_or_damaged_object_is_not_clean_although_its_result_is_cached(faulty):
    assert faulty.krepro("lint", "--ops", "k").code == 0
    faulty.flip("rocke/k/gfx942/k1.hsaco")
    outcome = faulty.krepro("lint", "--ops", "k", "--json")
    assert (outcome.code, outcome.json["clean"]) == (1, 1)
    faulty.write(f"{OP}/k.s", assembly(["s_nop 0"], "gfx942"))
    assert "stale-source" in faulty.krepro("lint", "--ops", "asm", "--json").codes


def test_an_imported_objects_finding_is_a_warning(faulty, vendor):
    shutil.copy(faulty / OBJECT, vendor / "a.co")
    faulty.krepro(
        "import", str(vendor), "--op", "theirs", "--origin", "a vendor", "--license", "MIT"
    )
    outcome = faulty.krepro("lint", "--ops", "theirs", "--json")
    assert (outcome.code, [one["severity"] for one in outcome.json["findings"]]) == (0, ["warning"])
    assert faulty.krepro("publish", "--ops", "theirs").code == 0


def test_a_target_with_no_rules_is_not_clean_but_can_be_published(faulty):
    faulty.edit("rocke/k/op.yaml", "[gfx942]", "[gfx942, gfx1030]")
    faulty.regenerate()
    (finding,) = faulty.krepro("lint", "--ops", "k", "--json").json["findings"]
    assert (finding["code"], finding["path"]) == ("lint-not-checked", "rocke/k/gfx1030")
    outcome = faulty.krepro("publish", "--ops", "k", "--json")
    assert outcome.code == 0 and "lint-not-checked" in outcome.codes


@pytest.mark.long
def test_history_says_which_releases_shipped_a_fault(faulty, tmp_path):
    faulty.sh("git tag v1 && git commit -q --allow-empty -m Later && git tag -a -m v2 v2")
    assert faulty.krepro("publish", "--skip-lint").code == 0
    write_kernel(faulty, EARLY.replace(";", "; s_nop 6;"))
    faulty.commit("Wait for the result")
    faulty.sh("git tag v3")
    assert faulty.krepro("lint").code == faulty.krepro("lint", "--rev", "v2..v3").code == 0
    assert "adds no object" in faulty.krepro("lint", "--rev", "v1..v2").out

    faulty.cache = tmp_path / "cold"
    shutil.rmtree(faulty / ".dvc/cache")
    outcome = faulty.krepro("lint", "--history", "--json")
    (finding,) = outcome.json["findings"]
    shipment = finding["shipment"]
    assert (outcome.json["objects"], shipment["tags"], shipment["is_current"]) == (
        4,
        ["v1", "v2"],
        False,
    )
    assert shipment["commit"] == faulty.sh("git rev-parse v1").out.strip()
    assert "in v1, v2, no longer current" in faulty.krepro("lint", "--rev", "v2").out
    assert faulty.krepro("lint", "--history", "--rev", "v1~1").code == 0

    # An object that is nowhere is compiled again, and a faulty one is not put back unasked.
    faulty.cache = tmp_path / "colder"
    shutil.rmtree(faulty / REMOTE)
    assert faulty.krepro("lint", "--rev", "v1", "--json").codes == {"lint-hazard"}
    assert faulty.krepro("publish", "--rev", "v1", "--ops", "asm", "--json").codes == {
        "lint-hazard"
    }
    assert faulty.krepro("publish", "--rev", "v1", "--ops", "asm", "--skip-lint").code == 0
