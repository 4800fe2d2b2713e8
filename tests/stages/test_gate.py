import pytest

from support import CHECKOUT, SCALE_F32


@pytest.mark.parametrize("fault", ["damaged", "deleted"])
def test_dvc_repro_fails_on_a_bad_object_and_adopts_nothing(built, fault):
    if fault == "damaged":
        built.flip(SCALE_F32)
    else:
        (built / SCALE_F32).unlink()
    outcome = built.sh("dvc repro", check=False)
    assert outcome.code != 0 and SCALE_F32 in outcome.out
    assert built.dirty() == ""


def test_only_a_stage_of_a_pipeline_that_names_the_index_is_refused(frozen):
    (frozen / "build/index.json").unlink()
    assert frozen.krepro("gate").code == frozen.krepro("pack").code == 0
    assert not (frozen / "build/index.json").exists()

    frozen.env["DVC_STAGE"] = "gate"
    refused = frozen.krepro("gate")
    assert refused.code == 2 and "dvc.yaml: names build/index.json" in refused.err
    frozen.write("dvc.yaml", (CHECKOUT / "dvc.yaml").read_text() + "# was build/index.json\n")
    assert frozen.krepro("gate").code == 0
