import sys

import pytest


@pytest.mark.long
def test_it_does_what_dvc_does_and_leaves_other_commands_to_the_shell(adopted, tmp_path):
    adopted.append("dvc.yaml", "  own:\n    cmd: krepro headers && echo $DVC_STAGE > said\n")
    other = adopted.copy(tmp_path / "other")
    hosted = adopted.sh(f"{sys.executable} -m krepro.cli.dvc_host repro")
    assert hosted.out == other.sh("dvc repro").out
    for path in ("dvc.lock", "said"):
        assert (adopted / path).read_text() == (other / path).read_text()
    assert adopted.tree("build/install") == other.tree("build/install")


@pytest.mark.long
def test_an_object_that_is_damaged_after_the_gate_is_not_packed(adopted):
    damaged = next(adopted.root.glob("external/norm/gfx*/*.hsaco"))
    adopted.edit(
        "dvc.yaml", "cmd: krepro descriptors", f"cmd: krepro descriptors && echo >> {damaged}"
    )
    outcome = adopted.sh("snakemake", check=False)
    assert outcome.code == 1 and "data-damaged" in outcome.out and "pack: " not in outcome.out
