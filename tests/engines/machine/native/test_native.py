"""Python and C each spell out the interpreter's records. They must agree."""

import ctypes

import pytest

from krepro import bundled
from krepro.engines.host_compiler import shared_library
from krepro.engines.machine.native import library, steps

HEADER = bundled.PACKAGE / "numerics/engines/machine/native/machine.h"


@pytest.mark.long
def test_the_records_have_the_same_layout(bench, tmp_path):
    facts = {"sizeof(Step)": len(steps.packed(steps.Step(steps.Kind.END)))}
    for record in (library.Dispatch, library.Region, library.Fault):
        for name, _ in record._fields_:
            facts[f"__builtin_offsetof({record.__name__}, {name})"] = getattr(record, name).offset
    for kind in (steps.Kind, steps.Space, steps.Source, steps.Flag, library.Mark, library.Problem):
        facts |= {each.name: each.value for each in kind if each.name != "NONE"}
    source = tmp_path / "facts.c"
    source.write_text(f'#include "{HEADER}"\nconst u64 facts[] = {{{", ".join(facts)}}};')
    compiled = ctypes.CDLL(shared_library(bench.tools, source, ["-std=gnu23"]))
    assert (
        dict(zip(facts, (ctypes.c_uint64 * len(facts)).in_dll(compiled, "facts"), strict=True))
        == facts
    )
