import pytest

from support import SCALE_F32


@pytest.mark.parametrize("fault", ["damaged", "deleted"])
def test_dvc_repro_fails_on_a_bad_object_and_adopts_nothing(built, fault):
    if fault == "damaged":
        built.flip(SCALE_F32)
    else:
        (built / SCALE_F32).unlink()
    outcome = built.sh("dvc repro", check=False)
    assert outcome.code != 0 and SCALE_F32 in outcome.out
    assert built.dirty() == ""
