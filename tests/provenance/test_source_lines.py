"""Check `krepro trace --pc`, and the source lines of findings."""

import re
import shutil

import pytest

from krepro.disassembly.line_tables import LineTables
from krepro.formats import loading
from krepro.model.finding import Code, CodeSite, Finding
from krepro.model.repairs import Advice
from krepro.provenance.finding_origins import with_origins
from krepro.provenance.recompile import CompileConditions
from support import SCALE, SCALE_F32
from support.linting import addresses_of, assembly
from support.tiny import add_native

HELPER = """\
static __attribute__((device)) void put(int *p, int value) {
  p[value] = value;
}
"""
KERNEL = """\
#include "put.h"
extern "C" __attribute__((global)) void k(int *p, int value) {
  put(p, value);
}
"""
WITH_LOCATIONS = """
def build(spec: Spec, arch):
    import os

    ir = "define amdgpu_kernel void @k(ptr addrspace(1) %p) { store i32 1, ptr addrspace(1) %p ret void }"
    if os.environ.get("ROCKE_DEBUG_LOC"):
        ir = ir.replace("{", "!dbg !2 {").replace(" ret", ", !dbg !DILocation(line: 1, scope: !2) ret") + f'''
        !llvm.dbg.cu = !{{!0}}
        !llvm.module.flags = !{{!3}}
        !0 = distinct !DICompileUnit(language: DW_LANG_Python, file: !1, emissionKind: LineTablesOnly)
        !1 = !DIFile(filename: "kernel.py", directory: "{HERE}")
        !2 = distinct !DISubprogram(file: !1, type: !DISubroutineType(types: !{{}}),
                                    unit: !0, isDefinition: true)
        !3 = !{{i32 2, !"Debug Info Version", i32 3}}'''
    return LlvmKernel(ir, "k")
"""


def lines_at(project, path, mnemonic, *flags):
    """Return the source lines of an object's first instruction of some kind, as `file:line: text`."""
    address = addresses_of((project / path).read_bytes(), mnemonic)[0]
    outcome = project.krepro("trace", path, "--pc", hex(address), "--json", *flags)
    (answer,) = outcome.json["addresses"]
    assert (outcome.code, answer["problem"]) == (0, None)
    return [f"{line['file']}:{line['line']}: {line['text']}" for line in answer["lines"]]


def test_an_address_in_an_old_hip_object_gives_the_lines_of_its_commit(tiny):
    add_native(tiny, "external/h", "k.hip", "")
    tiny.write("external/h/k.hip", KERNEL)
    tiny.write("external/h/put.h", "\ufeff" + HELPER.replace("\n ", "", 1))
    tiny.regenerate()
    commit = tiny.commit()
    shutil.copy(next((tiny / "external/h/gfx942").glob("*.hsaco")), tiny / "customer.bin")
    tiny.write("external/h/put.h", "\n\n" + HELPER.replace("= value", "= 7"))
    tiny.regenerate()
    assert lines_at(tiny, "customer.bin", "global_store") == [
        "external/h/put.h:1: static __attribute__((device)) void put(int *p, int value) { p[value] = value;",
        "external/h/k.hip:3: put(p, value);",
    ]

    content = (tiny / "customer.bin").read_bytes()
    (address,), start = addresses_of(content, "global_store"), loading.images(content)[0].code.start
    spellings = [f"{address:012X}:", f"<k+{address - start:#x}>", f"k+{address - start + 4}"]
    outside = ["0x10", "0x7f0012345678", "k+0x9000", "other+4", "k+0x200"]
    outcome = tiny.krepro("trace", "customer.bin", "--pc", *spellings, "--pc", ",".join(outside))
    head, *lines = outcome.out.splitlines()
    assert outcome.code == 1 and head.endswith(f"as of {commit[:12]}")
    assert lines[:3] * 3 == lines[:9] and lines[0].startswith(
        f"{address:#x} k+{address - start:#x}: global_store"
    )
    causes = [
        "outside the code",
        "subtract the address",
        "past the end of k",
        "which has k",
        "padding",
    ]
    assert all(cause in line for cause, line in zip(causes, lines[9:], strict=True))
    assert "read as 0x5888" in tiny.krepro("trace", "customer.bin", "--pc", "5888").out
    assert tiny.krepro("trace", "customer.bin", "--pc", "no address!").code == 2


@pytest.mark.parametrize("source", ["k.s", "k.S"])
def test_assembly_and_the_findings_in_it_name_the_included_file(tiny, source):
    add_native(tiny, "external/a", source, "")
    tiny.write(
        f"external/a/{source}", assembly(['.include "load.inc"; v_mov_b32 v2, v1'], "gfx942")
    )
    tiny.write("external/a/load.inc", "\nglobal_load_dword v1, v0, s[0:1]\n")
    tiny.regenerate()
    _, use, load, *_ = tiny.krepro("lint", "--ops", "a", "--lines").out.splitlines()
    assert use.endswith(f" at external/a/{source}:8: v_mov_b32 v2, v1")
    assert load.endswith(" at external/a/load.inc:2: global_load_dword v1, v0, s[0:1]")


def test_an_include_that_is_not_assembled_in_place_shifts_no_line(tiny):
    add_native(tiny, "external/a", "k.s", "")
    tiny.write("external/a/k.s", assembly(['.include "body.inc"'], "gfx942"))
    tiny.write("external/a/inner.inc", "\n\ns_nop 1\n")
    body = [
        '/* \n.include "inner.inc"\n*/',
        "s_nop 2 // this /* starts no comment",
        '.macro INNER\n.include "inner.inc"\n.endm',
        "INNER",
        'label: .include "inner.inc" /* and\n*/',
        "s_nop 3",
        '# 900 "external/a/inner.inc"',
        "s_nop 4",
    ]
    tiny.write("external/a/body.inc", "\n".join(body))
    tiny.regenerate()
    (path,) = (tiny / "external/a/gfx942").glob("*.hsaco")
    outcome = tiny.krepro("trace", str(path), "--json", "--pc", *(f"k0+{4 * n}" for n in range(5)))
    *answers, misled = outcome.json["addresses"]
    assert [one["lines"][0]["line"] for one in answers] == [4, 8, 3, 11]
    assert outcome.code == 1 and "line 900 of external/a/inner.inc, which ends" in misled["problem"]


def test_a_finding_says_why_it_has_no_line_if_its_object_is_unavailable(tiny, vendor):
    tiny.krepro("import", str(vendor), "--op", "theirs", "--origin", "a vendor", "--license", "MIT")
    (path,) = tiny.root.glob("*/theirs/*/a.co")
    tiny.sh(f"rm -rf {path} .dvc/cache .git/krepro")
    site = CodeSite("rule", None, "k", 0x1000, "s_nop 0", None, None)
    finding = Finding(Code.LINT_WAIT, str(path.relative_to(tiny.root)), "", Advice(""), site=site)
    (annotated,) = with_origins(tiny.workspace, [finding], CompileConditions(1, is_trusted=False))
    (origin,) = annotated.origins
    assert origin.address == 0x1000 and origin.problem and "no lock" not in origin.problem


def test_a_failure_of_numerics_names_its_line(twice):
    source = (twice / "external/twice/twice.hip").read_text()
    twice.write("external/twice/twice.hip", source.replace("x[", "x[1000 + "))
    twice.regenerate()
    (finding,) = twice.krepro("numerics", "--ops", "twice", "--lines", "--json").json["findings"]
    (origin,) = finding["origins"]
    assert (
        f"{origin['address']:#x}" in finding["message"]
        and "x[1000 + " in origin["lines"][0]["text"]
    )


def test_no_line_is_given_without_a_source_or_locations_or_for_other_code(tiny, vendor):
    def problem(what):
        outcome = tiny.krepro("trace", what, "--pc", "k", "--json")
        (answer,) = outcome.json["addresses"]
        assert (outcome.code, answer["lines"], answer["kernel"]) == (1, [], "k")
        return answer["problem"]

    assert re.search("no source locations.*ROCKE_DEBUG_LOC", problem("k1"))
    tiny.krepro("import", str(vendor), "--op", "theirs", "--origin", "a vendor", "--license", "MIT")
    assert "has no source" in problem("theirs/a.co")
    tiny.edit(
        "rocke/k/kernel.py",
        "1000 * spec.n",
        "len(__import__('os').environ.get('ROCKE_DEBUG_LOC', ''))",
    )
    tiny.regenerate()
    assert "would be a guess" in problem("k1")


def test_rocke_gives_the_locations_that_its_ir_has(tiny):
    tiny.append("rocke/k/kernel.py", WITH_LOCATIONS)
    tiny.regenerate()
    assert lines_at(tiny, "rocke/k/gfx942/k1.hsaco", "global_store") == [
        "rocke/k/kernel.py:1: from dataclasses import dataclass"
    ]


def test_flydsl_names_the_line_and_a_debug_build_names_its_file_once(built):
    (line,) = lines_at(built, SCALE_F32, "global_store|buffer_store")[:1]
    assert re.match(rf"{SCALE}/kernel.py:\d+: .*(store|\] [*]?= )", line)

    built.append(f"{SCALE}/op.yaml", "environment: {FLYDSL_DEBUG_ENABLE_DEBUG_INFO: 1}\n")
    built.regenerate(targets=["gfx942"])
    content = (built / SCALE_F32).read_bytes()
    address = addresses_of(content, "global_store|buffer_store")[0]
    assert LineTables(content).positions_of(address)[0].file == f"{SCALE}/kernel.py"
