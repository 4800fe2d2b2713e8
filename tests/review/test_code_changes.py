"""Check `krepro diff --isa` and `krepro diff FILE FILE`."""

import shutil

import pytest

from support import Project
from support.tiny import add_measured, set_measures

K1 = "rocke/k/gfx942/k1"


@pytest.mark.long
def test_each_version_comes_from_its_folder_the_cache_the_remote_or_a_rebuild(tiny, tmp_path):
    assert tiny.krepro("publish").code == 0
    tiny.edit("rocke/k/kernel.py", "1000 * spec.n", "2000 * spec.n")
    tiny.regenerate()
    expected = tiny.krepro("diff", "HEAD", "--isa", "--names", "k1")
    _, instructions = expected.out.split("Instructions:\n")
    assert instructions.startswith(f"{K1}, k: ") and "k5" not in expected.out
    assert [
        line[0] for line in instructions.splitlines() if "0x3e9" in line or "0x7d1" in line
    ] == ["-", "+"]
    assert "```diff" in tiny.krepro("diff", "HEAD", "--isa", "--format", "markdown").out

    def isa():
        return tiny.krepro("diff", "HEAD", "--isa", "--json").json["isa"]

    from_the_cache = isa()
    assert list(from_the_cache) == [K1, "rocke/k/gfx942/k5"]
    shutil.rmtree(tiny / ".dvc/cache")
    assert isa() == from_the_cache
    tiny.sh("rm -r .git/krepro rocke/k/gfx942")
    assert isa() == from_the_cache


def test_a_version_that_cannot_be_had_is_not_passed_over(tiny, vendor):
    for name in ("k1", "k5"):
        shutil.copy(tiny / f"rocke/k/gfx942/{name}.hsaco", vendor / "a.co")
        tiny.krepro(
            "import", str(vendor), "--op", "theirs", "--origin", "a vendor", "--license", "MIT"
        )
        tiny.commit()
    tiny.sh("rm -r .dvc/cache .git/krepro")
    outcome = tiny.krepro("diff", "HEAD~", "--isa", "--json")
    assert (outcome.code, outcome.json["ok"], outcome.codes) == (2, False, {"code-not-compared"})


def test_two_files_need_no_workspace(tiny, tmp_path):
    add_measured(tiny, "external/m")
    (tmp_path / "here").mkdir()
    here = Project(tmp_path / "here")
    for name, spills in (("a.co", 0), ("b", 7)):
        set_measures(tiny, "external/m", SPILLS=spills)
        shutil.copy(tiny / "external/m/gfx942/m.hsaco", here / name)
    shutil.copy(tiny / f"{K1}.hsaco", here / "c")

    measures, verdict = here.krepro("diff", "a.co", "b").out.splitlines()
    assert "spills 0 -> 7" in measures and "only metadata differs" in verdict
    outcome = here.krepro("diff", "a.co", "b", "--fail-on", "spills", "--json")
    assert (outcome.code, outcome.codes) == (1, {"regression"})
    assert "ABI: " in here.krepro("diff", "b", "c").out
    assert here.krepro("diff", "b", "c", "--json").json["isa"]["verdict"] == "instructions"
    assert here.krepro("diff", "b", "b").out == "b and b are identical\n"

    here.write("text", "no object")
    for arguments, cause in {
        ("a.co",): "give two files",
        ("a.co", "missing.co"): "missing.co",
        ("b", "text"): "text: is not an ELF file",
        ("b", "c", "--ops", "m"): "are for revisions",
    }.items():
        outcome = here.krepro("diff", *arguments)
        assert outcome.code == 2 and cause in outcome.err
