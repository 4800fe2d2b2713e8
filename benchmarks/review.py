"""The speed of `krepro diff --isa`, and the answers of `krepro trace --pc`."""

import json
import random
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import CHECKOUT, Result, clone, cpu_and_memory, require_built, run
from krepro.disassembly.listing import Listing
from krepro.isa.disassembler import Llvm
from krepro.toolchain.llvm_wheel import find_llvm

# The catalog builds with one release of FlyDSL only, so another scheduler of LLVM stands in for a new
# compiler. It reorders nearly every block, which is the hardest case for a diff.
_OPTION, _VALUE = "amdgpu-sched-strategy", "max-ilp"
_EDITS = {
    "flydsl/*/*.py": (
        "(?m)^def build\\(",
        "from flydsl.compiler.llvm_options import llvm_options\n"
        f"@llvm_options({{'{_OPTION}': '{_VALUE}'}})\ndef build(",
    ),
    "rocke/*/*.py": ('"-O3"', f'"-O3", "-mllvm", "-{_OPTION}={_VALUE}"'),
    "*/*/op.yaml": ("(?m)^spills:.*\n(  .*\n)*", ""),
}
OBJECTS = 20


def changed_instructions(scratch: Path) -> Iterator[Result]:
    """`krepro diff --isa` of the catalog under another scheduler, against `llvm-objdump -d` of both sides."""
    require_built()
    other = clone(scratch / "other")
    shutil.copytree(CHECKOUT / ".dvc/cache", other / ".dvc/cache")
    for pattern, (old, new) in _EDITS.items():
        for path in other.glob(pattern):
            path.write_text(re.sub(old, new, path.read_text()))
    run("snakemake regen", other)
    counts = json.loads(run("krepro diff HEAD --json", other))

    objdump = shutil.which("llvm-objdump-22") or "llvm-objdump"
    theirs = 0.0
    for root in (CHECKOUT, other):
        for target in {folder.name for folder in root.glob("*/*/gfx*/")}:
            paths = sorted(root.glob(f"*/*/{target}/*.hsaco"))
            theirs += cpu_and_memory([objdump, "-d", f"--mcpu={target}", *paths])[0] if paths else 0
    ours, _ = cpu_and_memory(["krepro", "diff", "HEAD", "--isa"], cwd=other)
    changed = f"{counts['changed']} objects changed, {counts['unchanged']} did not"
    detail = f"{ours:.1f} s against {theirs:.1f} s; {changed}"
    yield Result("CPU of diff --isa / objdump once for each target", ours / theirs, 2, detail)


def source_lines(_: Path) -> Iterator[Result]:
    """The stores of objects from all of FlyDSL's targets for which `trace --pc` names a line that stores."""
    require_built()
    llvm = Llvm(find_llvm() or "")
    chance = random.Random(1)
    targets = sorted({folder.name for folder in CHECKOUT.glob("flydsl/*/gfx*/")})
    right = 0
    for number in range(OBJECTS):
        folder = chance.choice(sorted(CHECKOUT.glob(f"flydsl/*/{targets[number % len(targets)]}/")))
        path = chance.choice(sorted(folder.glob("*.hsaco")))
        listing = Listing(llvm, path.read_bytes())
        function = listing.function(chance.choice(list(listing.descriptors)))
        lines = zip(function.addresses, function.texts, strict=True)
        stores = [address for address, text in lines if re.match("(global|buffer)_store", text)]
        output = run(f"krepro trace {path} --pc {chance.choice(stores):#x} || true", CHECKOUT)
        if re.search(r"\n  at .*store\(", output):
            right += 1
        else:
            print(output, file=sys.stderr)
    yield Result(
        "stores whose line stores", right / OBJECTS, 1, f"{right} of {OBJECTS}", at_least=True
    )
