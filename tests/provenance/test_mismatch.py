import re

from support import SCALE, SCALE_F32


def test_trace_describes_an_unknown_object_and_rebuild_shows_how_it_differs(built):
    content = (built / SCALE_F32).read_bytes()
    three, five = (bytes.fromhex(text) for text in ("00004040", "0000a040"))
    built.write(SCALE_F32, content.replace(three, five))
    outcome = built.krepro("trace", SCALE_F32)
    assert outcome.code == 1 and "for gfx942: scale_0 (1 arguments" in outcome.out

    outcome = built.krepro("rebuild", SCALE_F32)
    assert outcome.code == 1 and "section .text" in outcome.out
    changed = re.findall(r"([-+]) 0x\w+  v_mul_f32_e32 v1, (\w+)", outcome.out)
    assert changed == [("-", "0x40a00000"), ("+", "0x40400000")]
    kept = built.tree(f"build/rebuild/{SCALE}/gfx942/scale_f32_n64")
    assert kept == {"expected.hsaco": content.replace(three, five), "rebuilt.hsaco": content}
