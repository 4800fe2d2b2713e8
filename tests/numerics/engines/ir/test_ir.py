"""The IR engine on probes of a few instructions each; see support/ops/probe."""

import re

import pytest

EXPECTED = {
    "unknown_intrinsic": ["could not be checked on the CPU: it calls llvm.amdgcn.sad.u8"],
    "spins_once": ["case 'n=0': did not finish in 5 s"],
    "wild_pointer": ["read at a null, misaligned or wild address"] * 2,
    "split_barrier": ["would deadlock"] * 2,
    "first_wave_produces": ["with the waves in reverse order"] * 2,
    "lds_overrun": ["wrote past the end of the LDS array lds"] * 2,
    "other_every_time": ["its IR is not that of the stored object"],
}


@pytest.mark.long
def test_sound_probes_pass_and_each_fault_ends_only_its_case(empty, toolchain):
    empty.add_op("rocke/probe")
    compiled = empty.regenerate().compiled
    result = empty.krepro("numerics", "--engine", "ir", "--json").json
    said = {}
    for finding in result["findings"]:
        said.setdefault(re.search(r"(\w+)\.hsaco", finding["path"])[1], []).append(
            finding["message"]
        )
    assert said.keys() == EXPECTED.keys(), said
    for probe, messages in said.items():
        assert all(
            part in message for part, message in zip(EXPECTED[probe], messages, strict=True)
        ), messages
    assert result["passed"] == compiled - len(EXPECTED)
    codes = {each["path"].rpartition("/")[2]: each["code"] for each in result["findings"]}
    assert codes.pop("unknown_intrinsic.hsaco") == "numerics-cannot-run"
    assert codes.pop("other_every_time.hsaco") == "numerics-other-object"
    assert set(codes.values()) == {"numerics-failed"}

    sound = "mfma*,wmma*,row*,ballot*,clipped*,*in_a_loop,subnormal*,unknown*"
    assert empty.krepro("numerics", "--names", sound, "--json").json["engines"] == {"machine": 13}
