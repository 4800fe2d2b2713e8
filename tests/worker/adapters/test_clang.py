import pytest

from support import ASSEMBLY, HIP, counts
from support.tiny import add_native


def test_included_files_are_inputs_and_so_are_files_that_would_shadow_them(examples):
    assert counts(examples.regenerate()) == (6, 0, 0)
    examples.krepro("pack")
    assert examples.krepro("audit", "--rebuild", "all").code == 0
    examples.append(f"{HIP}/include/device.h", "// a remark\n")
    examples.edit(f"{ASSEMBLY}/arguments.inc", "BETA, 16", "BETA, 20")
    assert counts(examples.regenerate()) == (6, 0, 0)
    examples.write(f"{HIP}/device.h", "")
    assert examples.krepro("status", "--json").findings == {("stale-source", f"{HIP}/device.h")}


@pytest.mark.parametrize(
    ("head", "keys"),
    [
        ("", "options: [-w]\nname: k\ninstances: [{VALUE: 2}]\n"),
        ("#undef VALUE\n", "options: [-D, VALUE=2]\n"),
    ],
)
def test_a_source_that_overrides_a_macro_of_op_yaml_is_refused(empty, toolchain, head, keys):
    add_native(empty, "external/k", "k.hip", f"{head}#define VALUE 1", keys)
    assert "#ifndef VALUE" in empty.compile()["k"].cause


def test_a_debug_build_either_ignores_line_endings_or_records_them(empty, toolchain):
    sources = {"whole": "k.hip", "named": "k.hip", "assembled": "k.s"}
    for op, source in sources.items():
        head = "#define VALUE 1" if source == "k.hip" else ".set VALUE, 1"
        keys = f"name: {op}\noptions: [--debug]\n" + "kernel: k\n" * (op == "named")
        add_native(empty, f"external/{op}", source, head, keys)
    empty.regenerate()
    before = [empty.tree(f"external/{op}") for op in ("whole", "named")]
    empty.sh("sed -i 's/$/\\r/' external/*/k.*")
    stale = {path for _, path in empty.krepro("status", "--json").findings}
    assert stale == {"external/assembled/k.s"}

    empty.regenerate(fresh=True)
    empty.sh("sed -i 's/\\r$//' external/*/k.*")
    assert [empty.tree(f"external/{op}") for op in ("whole", "named")] == before
