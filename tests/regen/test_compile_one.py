import pytest

from support import ASSEMBLY, HIP, SCALE, SCALE_F32


def test_a_row_is_built_in_the_foreground_and_nothing_is_recorded(built):
    built.edit(
        f"{SCALE}/factors.py", "    return 3.0", "    print('hello', spec.n)\n    return 3.0"
    )
    before = built.dirty()
    shown = built.sh("krepro compile scale_f32_n64 --isa --ir --output build/one.hsaco")
    assert (built / "build/one.hsaco").read_bytes() == (built / SCALE_F32).read_bytes()
    assert shown.out.count("hello 64") == 1 and "--targets chooses gfx12-generic" in shown.err
    assert shown.out.index("define amdgpu_kernel") < shown.out.index("s_endpgm")
    assert all(
        word in shown.out.splitlines()[-1] for word in ("VGPRs", "LDS", "spills", "occupancy 8")
    )
    assert built.dirty() == before


def test_a_row_can_be_changed_or_given_whole(tiny):
    assert tiny.sh("krepro compile rocke/k/gfx942/k1 n=3 --json").json["spec"] == {"n": 3}
    assert "i32 7001" in tiny.sh("krepro compile k n=7 --ir").out
    for arguments, code, message in [
        ("k2", 2, "Known: k1"),
        ("k1 n", 2, "FIELD=VALUE"),
        ("k m=1", 1, "no field 'm'"),
    ]:
        outcome = tiny.sh(f"krepro compile {arguments}", check=False)
        assert outcome.code == code and message in outcome.err


def test_the_debugger_stops_at_a_breakpoint_and_at_an_error(tiny):
    tiny.edit(
        "rocke/k/kernel.py",
        "    return VALUE",
        "    secret = 41\n    breakpoint()\n    return VALUE // 0",
    )
    session = r"printf 'p secret + 1\nc\np secret + 2\nq\n' | krepro compile k1 --pdb 2>&1"
    outcome = tiny.sh(session, check=False)
    assert outcome.code == 1 and "(Pdb) 42" in outcome.out and "(Pdb) 43" in outcome.out
    assert "k1: ZeroDivisionError" in outcome.out and not (tiny / "build/logs/rocke").exists()


def test_an_object_that_breaks_its_contract_is_still_shown(tiny):
    tiny.append("rocke/k/op.yaml", "kernels: [{symbol: other}]\n")
    outcome = tiny.sh("krepro compile k1 --isa", check=False)
    assert outcome.code == 1 and "s_endpgm" in outcome.out and "has no kernel other" in outcome.err


@pytest.mark.parametrize(
    ("name", "words"), [(f"{HIP}/saxpy_t64 --ir", "@saxpy"), (f"{ASSEMBLY} --isa", "0x10")]
)
def test_hip_and_assembly_have_listings(examples, name, words):
    assert words in examples.sh(f"krepro compile {name}").out
