from krepro.numerics.engines.ir.translate import translate


def test_newer_spellings_of_constants_keep_their_value():
    lines = {
        "fadd float %a, f0x3727C5AC": "0x3EE4F8B580000000",
        "fadd float %a, 1.000000e-01": "0x3FB99999A0000000",
        "fadd float %a, -inf": "0xFFF0000000000000",
        "fadd half %a, 1.000000e+00": "0xH3C00",
        "fadd bfloat %a, f0x3F80": "0xR3F80",
    }
    for line, constant in lines.items():
        assert translate(line, {}, None).endswith(f"%a, {constant}")
