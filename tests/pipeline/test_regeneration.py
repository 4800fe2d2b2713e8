import json
import os
import shutil

import pytest

from krepro.errors import CheckFailedError
from krepro.operations.regenerate.record import record
from support import REQUIREMENTS, SCALE, SCALE_F32, SHARDS, counts

OP = f"{SCALE}/op.yaml"


def objects(project):
    return {
        name: content for name, content in project.tree(SCALE).items() if name.endswith(".hsaco")
    }


def test_the_first_run_shows_each_object_and_makes_checkable_records(pristine):
    assert "compiled flydsl/scale/gfx942/scale_f16_n64" in pristine.first_run.err
    assert "regen: 4 compiled, 0 cached, 0 unchanged" in pristine.first_run.err
    assert pristine.sh(f"cd {SCALE} && sha256sum -c gfx942.sha256").out.count("OK") == 3
    manifest = json.loads((pristine / SCALE / "gfx942/manifest.json").read_text())
    assert manifest["toolchain"]["flydsl_version"] == "0.5.0"
    assert f"{SCALE}/half_factor.py" in manifest["inputs"]
    assert manifest["instances"][0]["knobs"] == {"n": 64}


def test_a_cold_rebuild_in_a_hostile_place_leaves_git_clean(pristine, tmp_path):
    clone = pristine.clone(tmp_path / "a path with spaces", "-c core.autocrlf=true")
    misleading = {"ARCH": "gfx1030", "FLYDSL_GPU_ARCH": "gfx908", "ROCM_PATH": "/nowhere"}
    clone.sh(
        "snakemake --cores 1", FLYDSL_DEBUG_ENABLE_DEBUG_INFO="1", TZ="Asia/Tokyo", **misleading
    )
    assert counts(json.loads((clone / "build/regen.json").read_text())) == (4, 0, 0)
    assert clone.dirty() == ""
    assert clone.tree(SHARDS) == pristine.tree(SHARDS)


def test_nothing_is_stale_after_a_touch_or_new_line_endings(built):
    built.edit(f"{SCALE}/kernel.py", "\n", "\r\n")
    os.utime(built / SCALE / "factors.py")
    outcome = built.sh("snakemake regen")
    assert outcome.err.splitlines()[-1].startswith("regen: 0 compiled, 0 cached, 4 unchanged")


def test_a_new_row_compiles_one_object_even_with_no_cache(built):
    shutil.rmtree(built.cache)
    built.append(OP, "  - {dtype: f32, n: 128, targets: gfx942}\n")
    assert ("stale-row", f"{OP}:8") in built.krepro("status", "--json").findings
    assert counts(built.regenerate()) == (1, 0, 4)


def test_a_module_two_imports_away_rebuilds_its_users_alone(built):
    before, helper = objects(built), built / SCALE / "half_factor.py"
    stat = helper.stat()
    helper.write_text("VALUE = 7.0\n")
    os.utime(helper, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert f"{SCALE}/half_factor.py: changed" in built.sh("snakemake -n").err
    assert counts(built.regenerate()) == (2, 0, 2)
    assert {name for name, content in objects(built).items() if content != before[name]} == {
        "gfx942/scale_f16_n64.hsaco",
        "gfx12-generic/scale_f16_n64.hsaco",
    }
    helper.write_text("VALUE = 5.0\n")
    assert counts(built.regenerate()) == (0, 2, 2)
    assert built.dirty() == ""


def test_a_comment_runs_no_code_generation_even_with_no_cache(built):
    before = objects(built)
    shutil.rmtree(built.cache)
    built.edit(f"{SCALE}/kernel.py", "from dataclasses", "# a remark\n\nfrom dataclasses")
    assert counts(built.regenerate()) == (0, 4, 0)
    assert objects(built) == before


def test_changed_requirements_are_named(built):
    built.append(REQUIREMENTS, "# moved\n")
    assert built.krepro("status", "--json").findings == {("stale-pin", REQUIREMENTS)}


def test_what_is_removed_takes_its_objects_and_pointer_along(built):
    built.edit(OP, "[f16, f32]", "f32")
    built.edit(OP, ", gfx12-generic", "")
    built.write(f"{SCALE}/gfx942/notes.txt", "mine")
    report = built.regenerate()
    assert (report.removed, counts(report)) == ([f"{SCALE}/gfx12-generic"], (0, 0, 1))
    assert list(objects(built)) == ["gfx942/scale_f32_n64.hsaco"]
    assert not list((built / SCALE).glob("gfx12*"))
    assert (built / f"build/displaced/{SCALE}/gfx942/notes.txt").read_text() == "mine"

    built.commit()
    built.sh(f"git rm -rq {SCALE}")
    built.regenerate()
    assert not (built / SCALE).exists()


def test_snakemake_repairs_merge_conflicts_and_keeps_the_remote(built):
    built.edit(f"{SCALE}/gfx942.dvc", "remote: ingestor", "remote: other")
    built.commit()
    for file in (
        "dvc.lock",
        *(f"{SCALE}/gfx942{end}" for end in (".dvc", ".sha256", ".lock.json")),
    ):
        first, second, rest = (built / file).read_text().split("\n", 2)
        built.write(
            file, f"{first}\n<<<<<<< HEAD\n{second}\n=======\n{second}0\n>>>>>>> topic\n{rest}"
        )
    assert built.krepro("gate", "--json").codes == {"merge-conflict"}
    built.sh("snakemake")
    assert built.dirty() == ""


def test_a_consumer_needs_no_toolchain(built, tmp_path):
    built.sh(f"dvc remote modify ingestor url '{tmp_path}/shared' && dvc push")
    built.commit()
    clone = built.clone(tmp_path / "consumer")
    clone.env["KREPRO_TOOLCHAIN_DIR"] = str(tmp_path / "none")
    assert f"dvc pull {SCALE}/gfx12-generic.dvc {SCALE}/gfx942.dvc" in clone.krepro("gate").out
    clone.sh("dvc pull && dvc repro")
    assert clone.tree(SHARDS) == built.tree(SHARDS)
    assert clone.dirty() == ""

    clone.edit(f"{SCALE}/factors.py", "3.0", "4.0")
    outcome = clone.sh("snakemake regen", check=False)
    assert outcome.code != 0
    assert "factors.py: changed" in outcome.err
    assert "is not installed" in outcome.err and "krepro toolchain install" in outcome.err


def test_a_fresh_clone_is_offered_regeneration_or_a_shared_remote(pristine, tmp_path):
    said = pristine.clone(tmp_path / "fresh").krepro("gate")
    assert said.code == 1
    assert "dvc remote modify ingestor url" in said.out and "  snakemake regen" in said.out


@pytest.mark.parametrize("fault", ["damaged", "deleted"])
def test_dvc_repro_fails_on_a_bad_object_and_adopts_nothing(built, fault):
    if fault == "damaged":
        built.flip(SCALE_F32)
    else:
        (built / SCALE_F32).unlink()
    outcome = built.sh("dvc repro", check=False)
    assert outcome.code != 0 and SCALE_F32 in outcome.out
    assert built.dirty() == ""


def test_a_source_edited_before_the_record_step_records_nothing(built):
    built.edit(f"{SCALE}/factors.py", "3.0", "4.0")
    work = built.prepare()
    results = list(built.compilation(work).compile(work.plan.tasks))
    built.edit(f"{SCALE}/factors.py", "4.0", "6.0")
    with pytest.raises(CheckFailedError, match=r"factors\.py changed during"):
        record(work.workspace, work.plan, results)
    assert built.dirty() == f" M {SCALE}/factors.py\n"


def test_a_newer_lock_is_refused_and_left_alone(built):
    built.edit(f"{SCALE}/gfx942.lock.json", '"lock_version": 2', '"lock_version": 3')
    outcome = built.sh("snakemake regen", check=False)
    assert outcome.code == 2 and "upgrade krepro" in outcome.err
    assert '"lock_version": 3' in (built / SCALE / "gfx942.lock.json").read_text()
