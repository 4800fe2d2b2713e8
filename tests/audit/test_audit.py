"""The audit reports each fault at the right file, and the repair that it prints works."""

import dataclasses
import shutil
from xml.etree import ElementTree

import pytest

from krepro.common.digests import sha256
from krepro.model.folder import Folder
from krepro.regen.swap import NewFolder, swap
from support import SCALE, SCALE_F32, SHARDS

POINTER = f"{SCALE}/gfx942.dvc"
ARCHIVE = f"{SHARDS}/gfx942/kpack/hip_kernel_provider_gfx942.kpack"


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
    "wrong pointer": (point_elsewhere, "record-mismatch", POINTER),
    "nothing pulled": (clear_data, "data-not-pulled", f"{SCALE}/gfx942"),
    "damaged shard": (lambda p: p.flip(ARCHIVE, 700), "entry-damaged", ARCHIVE),
}


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.long
def test_a_fault_is_named_and_its_repair_works(built, name):
    fault, code, path = FAULTS[name]
    fault(built)
    outcome = built.krepro("audit", "--json")
    assert outcome.code == 1 and (code, path) in outcome.findings
    built.repair_until_clean()


def test_git_alone_shows_a_kernel_edited_without_regenerating(pristine, tmp_path):
    clone = pristine.clone(tmp_path / "clone")
    assert clone.krepro("audit", "--no-data").code == 0
    assert clone.krepro("audit", "--json").codes == {"data-not-pulled"}
    clone.append(f"{SCALE}/half_factor.py", "VALUE += 1\n")
    clone.edit(f"{SCALE}/gfx942.sha256", "scale_f32", "scale_f64")
    outcome = clone.krepro("audit", "--no-data", "--json", "--junit", "audit.xml")
    assert outcome.codes == {"stale-source", "record-mismatch"}
    suites = ElementTree.parse(clone / "audit.xml").getroot()
    assert suites.get("failures") == "3" and "snakemake regen" in suites.find(".//failure").text


def test_a_filtered_audit_passes_on_a_full_build(pristine):
    assert pristine.krepro("audit", "--arch", "gfx1200", "--json").json["shards"] == 1
    assert pristine.krepro("audit", "--arch", "gfx1200", "--producer", "flydsl").code == 0
    assert pristine.krepro("audit", "--producer", "rocke", "--json").codes == {"nothing-to-check"}
