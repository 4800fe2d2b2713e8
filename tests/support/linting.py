"""Assemble many small kernels into one object, and lint them in this process."""

import functools
import re
import textwrap

from krepro.disassembly.listing import Listing
from krepro.formats import loading
from krepro.isa.disassembler import Llvm
from krepro.lint.checker import check
from krepro.toolchain.llvm_wheel import find_llvm

_KERNEL = """
.text
.globl {name}
.p2align 8
.type {name},@function
{name}:
{body}
.rodata
.p2align 6
.amdhsa_kernel {name}
{directives}
.end_amdhsa_kernel
"""
_METADATA = """\
  - {{.name: {name}, .symbol: {name}.kd, .kernarg_segment_size: 0, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .max_flat_workgroup_size: {threads},
     .wavefront_size: 64, .sgpr_count: 1, .vgpr_count: 1}}
"""


def assembly(bodies, target, *, threads=64, ending="s_endpgm", **directives):
    """Return the source of the kernels `k0`, `k1` and so on. In a body, `;` separates instructions."""
    defaults = {"next_free_vgpr": 128, "next_free_sgpr": 96}
    if target.startswith("gfx9"):
        defaults["accum_offset"] = 64
    elif target != "gfx1250":  # which has no other waves
        defaults["wavefront_size32"] = 1
    lines = "\n".join(f"  .amdhsa_{key} {value}" for key, value in (defaults | directives).items())
    text = metadata = ""
    for number, body in enumerate(bodies):
        instructions = textwrap.dedent(f"{body}; {ending}").replace(";", "\n")
        text += _KERNEL.format(name=f"k{number}", body=instructions, directives=lines)
        metadata += _METADATA.format(name=f"k{number}", threads=threads)
    head = ".amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.kernels:\n"
    return f"{text}{head}{metadata}.end_amdgpu_metadata\n"


@functools.cache
def _llvm():
    return Llvm(find_llvm())


def lint(code, threads=None):
    """Return the violations of a code object."""
    return check(_llvm(), code, threads or {})


def addresses_of(code, mnemonics):
    """Return the address of each instruction of an object whose text starts with a pattern."""
    listing = Listing(_llvm(), code)
    addresses = []
    for function in map(listing.function, listing.extents):
        lines = zip(function.addresses, function.texts, strict=True)
        addresses += [address for address, text in lines if re.match(mnemonics, text)]
    return addresses


def lint_each(bench, target, bodies, *options, **settings):
    """Return the violations of each kernel body."""
    violations = lint(bench.assemble(assembly(bodies, target, **settings), target, *options))
    assert all(violation.kernel for violation in violations), violations
    return [[one for one in violations if one.kernel == f"k{n}"] for n in range(len(bodies))]


def assert_rules(bench, target, expected, *options, **settings):
    """Check that each body breaks exactly the rules that it maps to, given as one string."""
    found = lint_each(bench, target, list(expected), *options, **settings)
    wrong = []
    for (body, rules), violations in zip(expected.items(), found, strict=True):
        if rules.split() != [violation.rule for violation in violations]:
            wrong.append(
                f"{body}\n  should break {rules!r}, but: {[one.message for one in violations]}"
            )
    assert not wrong, "\n".join(wrong)


def repaired(bench, target, body, **settings):
    """Return a body without labels, with the instructions that its violations ask for put in."""
    code = bench.assemble(assembly([body], target, **settings), target)
    (image,) = loading.images(code)
    listing = bench.engine.listing(image.memory[image.code.start :], target, 32)
    insertions = {}
    for violation in lint(code):
        for texts, times, address in re.findall(
            r"((?:`[^`]*`(?: and )?)+)(?: (\d+) times)? before (0x\w+)", violation.repair
        ):
            inserted = re.findall(r"`([^`]*)`", texts) * int(times or 1)
            insertions.setdefault(int(address, 16) - image.code.start, []).extend(inserted)
    lines = []
    for (offset, _), line in zip(listing, body.split(";"), strict=False):
        lines += [*insertions.get(offset, []), line.strip()]
    return "; ".join(lines)
