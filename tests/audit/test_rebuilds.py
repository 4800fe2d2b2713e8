import shutil

import pytest

from krepro.common.digests import sha256
from support import SCALE, SCALE_F32, counts, without_call
from support.tiny import UNSTABLE, add_builder

SECCOMP = 317


@pytest.mark.long
def test_a_nondeterministic_kernel_is_caught_with_a_warm_cache_and_can_be_pinned(built):
    assert len(built.krepro("audit", "--rebuild", "all", "--json").json["rebuilt"]) == 4
    built.write(f"{SCALE}/half_factor.py", f"VALUE = 5 + {UNSTABLE}\n")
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
@pytest.mark.long
def test_a_kernel_that_depends_on_its_path_or_time_zone_is_caught(built, leak):
    built.edit(f"{SCALE}/factors.py", "3.0", leak)
    built.regenerate(targets=["gfx942"])
    assert ("rebuild-differs", SCALE_F32) in built.krepro(
        "audit", "--rebuild", "9", "--json"
    ).findings


@pytest.mark.long
def test_the_rebuild_audit_does_not_rely_on_the_recorded_inputs(empty, toolchain):
    add_builder(empty, "rocke/k", "return int((HERE / '../../flag').exists())")
    empty.sh(f"{without_call(SECCOMP)} snakemake regen", KREPRO_ALLOW_UNOBSERVED="1")
    assert empty.krepro("audit", "--rebuild", "all").code == 0
    empty.write("flag", "")
    assert "rebuild-differs" in empty.krepro("audit", "--rebuild", "all", "--json").codes


def test_the_rebuild_audit_may_have_its_temporary_folder_in_the_workspace(tiny):
    tiny.sh("mkdir tmp && TMPDIR=$PWD/tmp krepro audit --rebuild 1")
