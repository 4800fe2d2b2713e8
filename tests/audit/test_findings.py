"""Each fault is named with the right file, and its printed repair is run and must work."""

import dataclasses
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from krepro.common.digests import sha256
from krepro.formats import pointer
from krepro.model.folder import Folder
from krepro.operations.regenerate.swap import NewFolder, swap
from krepro.storage.dvc import blob_path
from support import CHECKOUT, SCALE, SCALE_F32, SHARDS, counts

POINTER = f"{SCALE}/gfx942.dvc"
ARCHIVE = f"{SHARDS}/gfx942/kpack/hip_kernel_provider_gfx942.kpack"


def repair_until_clean(project, *flags):
    """A repair of the objects can leave the shards behind, which takes a second round."""
    for _ in range(3):
        findings = project.krepro("audit", "--json", *flags).json["findings"]
        if not findings:
            return
        for repair in dict.fromkeys(finding["repair"] for finding in findings):
            project.sh(repair)
    pytest.fail(f"still wrong after its repairs: {findings}")


def forge_other_architecture(project):
    workspace, folder = project.workspace, Folder(SCALE, "gfx942")
    lock = workspace.lock(folder)
    code = {
        name: workspace.read(f"{folder.path}/{built.file}") for name, built in lock.objects.items()
    }
    foreign = code["scale_f32_n64"] = workspace.read(SCALE_F32.replace("gfx942", "gfx12-generic"))
    forged = dataclasses.replace(
        lock.objects["scale_f32_n64"], sha256=sha256(foreign), size=len(foreign)
    )
    objects = lock.objects | {"scale_f32_n64": forged}
    swap(workspace, [NewFolder(workspace.ops[SCALE], "gfx942", lock.recipe, objects, code)], [])


def clear_data(project):
    project.sh("dvc push")
    for path in (f"{SCALE}/gfx942", f"{SCALE}/gfx12-generic", ".dvc/cache", "build"):
        shutil.rmtree(project / path)


def point_elsewhere(project):
    other = (project / SCALE / "gfx12-generic.dvc").read_text()
    project.write(POINTER, other.replace("gfx12-generic", "gfx942"))


FAULTS = {
    "flipped byte": (lambda p: p.flip(SCALE_F32), "data-damaged", SCALE_F32),
    "extra file": (
        lambda p: p.write(f"{SCALE}/gfx942/a b", "x"),
        "data-extra",
        f"{SCALE}/gfx942/a b",
    ),
    "missing file": (lambda p: (p / SCALE_F32).unlink(), "data-missing", SCALE_F32),
    "other architecture": (forge_other_architecture, "object-unfit", SCALE_F32),
    "stale source": (
        lambda p: p.edit(f"{SCALE}/factors.py", "3.0", "4.0"),
        "stale-source",
        f"{SCALE}/factors.py",
    ),
    "wrong pointer": (point_elsewhere, "pointer-mismatch", POINTER),
    "nothing pulled": (clear_data, "data-not-pulled", f"{SCALE}/gfx942"),
    "damaged shard": (lambda p: p.flip(ARCHIVE, 700), "entry-damaged", ARCHIVE),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_and_its_repair_works(built, name):
    fault, code, path = FAULTS[name]
    fault(built)
    outcome = built.krepro("audit", "--json")
    assert outcome.code == 1 and (code, path) in outcome.findings
    repair_until_clean(built)


def test_git_alone_shows_a_kernel_edited_without_regenerating(pristine, tmp_path):
    clone = pristine.clone(tmp_path / "clone")
    assert clone.krepro("audit", "--no-data").code == 0
    assert clone.krepro("audit", "--json").codes == {"data-not-pulled"}
    clone.append(f"{SCALE}/half_factor.py", "VALUE += 1\n")
    clone.edit(f"{SCALE}/gfx942.sha256", "scale_f32", "scale_f64")
    outcome = clone.krepro("audit", "--no-data", "--json", "--junit", "audit.xml")
    assert outcome.codes == {"stale-source", "digests-mismatch"}
    suites = ElementTree.parse(clone / "audit.xml").getroot()
    assert suites.get("failures") == "3" and "snakemake regen" in suites.find(".//failure").text


def test_a_narrowed_audit_passes_on_a_full_build(pristine):
    assert pristine.krepro("audit", "--arch", "gfx1200", "--json").json["shards"] == 1
    assert pristine.krepro("audit", "--arch", "gfx1200", "--producer", "flydsl").code == 0
    assert pristine.krepro("audit", "--producer", "rocke", "--json").codes == {"nothing-to-check"}


def test_lost_and_corrupt_blobs_are_found_on_each_pointers_own_remote(built, tmp_path):
    built.sh(f"dvc remote add second '{tmp_path}/second'")
    built.edit(POINTER, "remote: ingestor", "remote: second")
    assert built.krepro("audit", "--remote", "--json").codes == {"remote-missing"}
    assert built.krepro("publish", "--json").json["repaired"] == []

    other = SCALE_F32.replace("gfx942", "gfx12-generic")
    (tmp_path / "second" / blob_path(pointer.md5((built / SCALE_F32).read_bytes()))).unlink()
    built.flip(f".dvc-remote/{blob_path(pointer.md5((built / other).read_bytes()))}")
    assert built.krepro("audit", "--remote", "--json").findings == {
        ("remote-missing", SCALE_F32),
        ("remote-corrupt", other),
    }
    repair_until_clean(built, "--remote")


def test_a_nondeterministic_kernel_is_caught_with_a_warm_cache_and_can_be_pinned(built):
    assert len(built.krepro("audit", "--rebuild", "all", "--json").json["rebuilt"]) == 4
    built.write(f"{SCALE}/half_factor.py", "import os\nVALUE = 5 + int.from_bytes(os.urandom(4))\n")
    built.edit(f"{SCALE}/kernel.py", '"f16": fx.Float16', '"f16": fx.Float32')
    built.edit(f"{SCALE}/op.yaml", ", gfx12-generic", "")
    built.regenerate()
    shutil.rmtree(built / "build")
    unstable = SCALE_F32.replace("f32", "f16")
    outcome = built.krepro("audit", "--rebuild", "all", "--repeat", "2", "--json")
    assert outcome.findings == {("rebuild-differs", unstable)}
    assert "section .text" in outcome.json["findings"][0]["message"]

    stored = (built / unstable).read_bytes()
    pin = f"{{name: scale_f16_n64, target: gfx942, sha256: '{sha256(stored)}', reason: it alternates}}"
    built.append(f"{SCALE}/op.yaml", f"pinned: [{pin}]\n")
    shutil.rmtree(built / SCALE / "gfx942")
    assert counts(built.regenerate(fresh=True)) == (1, 0, 1)
    assert (built / unstable).read_bytes() == stored
    outcome = built.krepro("audit", "--rebuild", "all", "--json")
    assert (outcome.code, outcome.findings) == (0, {("not-reproducible", unstable)})

    built.append(f"{SCALE}/half_factor.py", "VALUE += 1\n")
    built.regenerate()
    assert built.krepro("audit", "--json").findings == {("pin-lapsed", unstable)}


@pytest.mark.parametrize("leak", ["len(__file__)", "__import__('time').timezone + 7"])
def test_a_kernel_that_depends_on_its_place_is_caught(built, leak):
    built.edit(f"{SCALE}/factors.py", "3.0", leak)
    built.regenerate(targets=["gfx942"])
    assert ("rebuild-differs", SCALE_F32) in built.krepro(
        "audit", "--rebuild", "9", "--json"
    ).findings


def test_the_github_workflow_passes_actionlint(optional_part):
    actionlint = optional_part("bin/actionlint", "actionlint")
    subprocess.run([actionlint, CHECKOUT / ".github/workflows/audit.yml"], check=True)
