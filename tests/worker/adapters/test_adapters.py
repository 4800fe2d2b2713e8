import posixpath

import pytest

from krepro.formats import elf
from support import CHECKOUT, SCALE, counts
from support.tiny import add_native, objects


@pytest.mark.long
def test_debug_builds_name_their_sources_and_no_local_path(empty, tmp_path, toolchain):
    empty.add_op(SCALE)
    empty.append(f"{SCALE}/op.yaml", "environment: {FLYDSL_DEBUG_ENABLE_DEBUG_INFO: 1}\n")
    sources = {"k.hip": "#define VALUE 1", "k.s": ".set VALUE, 1", "k.S": "#define VALUE 1"}
    for number, (source, head) in enumerate(sources.items()):
        add_native(empty, f"external/n{number}", source, head, "options: [-g]")
    empty.regenerate(targets=["gfx942"])
    for name, content in objects(empty).items():
        assert ".debug_line" in elf.read(content).named_sections()
        assert posixpath.dirname(posixpath.dirname(name)).encode() in content
        for local_path in (tmp_path, CHECKOUT, "/tmp", "site-packages"):
            assert str(local_path).encode() not in content
    assert empty.krepro("audit", "--arch", "gfx942", "--rebuild", "all", "--json").findings == set()

    # A new comment shifts the line numbers, so these objects have to be compiled again.
    before = objects(empty)
    empty.edit(f"{SCALE}/kernel.py", "from dataclasses", "# a remark\nfrom dataclasses")
    empty.edit("external/n0/k.hip", "#define", "// a remark\n#define")
    assert counts(empty.regenerate(targets=["gfx942"])) == (3, 0, 2)
    assert sum(content != before[name] for name, content in objects(empty).items()) == 3
