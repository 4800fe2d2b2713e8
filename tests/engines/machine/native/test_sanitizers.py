"""Run the machine engine's tests under AddressSanitizer and UndefinedBehaviorSanitizer.

The toolchain's clang can instrument the interpreter, but has no runtime for the sanitizers. GCC's
runtimes have the same interface, so a second pytest process preloads those.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from krepro.engines.host_compiler import C_FLAGS, compile_shared_library
from krepro.engines.machine.native.library import SOURCE
from support import CHECKOUT
from support.bench import INTERPRETER_VARIABLE

pytestmark = pytest.mark.long

TESTS = Path(__file__).parents[1]
# GCC's runtime lacks the handler for the check `function`.
SANITIZE = (
    "-O0 -g -fsanitize=address,undefined -fno-sanitize=function -fno-sanitize-recover=all".split()
)
EVERY_ROW = TESTS / "native/test_native.py::test_every_instructions_row_accepts_any_bits"
# Of these, only the tests that are not `long` run.
SELECTION = [
    EVERY_ROW,
    TESTS / "instructions/test_instructions.py",
    TESTS / "instructions/test_lowering.py",
    TESTS / "instructions/test_matrix.py",
    TESTS / "instructions/test_small_floats.py",
    TESTS / "test_chips.py",
    TESTS / "test_machine.py",
    TESTS / "test_probes.py",
    TESTS / "test_races.py",
]


@pytest.fixture(scope="module")
def runtimes(program):
    """Return the paths of GCC's libasan and libubsan."""
    paths = []
    for name in ("libasan.so", "libubsan.so"):
        command = [program("gcc"), f"-print-file-name={name}"]
        path = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        if not os.path.isabs(path) or not os.path.exists(path):
            pytest.skip(f"needs GCC's {name}, which Debian's package gcc installs")
        paths.append(path)
    return paths


def build_sanitized(bench, source, folder):
    """Compile the interpreter with the sanitizers, and return the library's path."""
    built = compile_shared_library(bench.tools, source, [*C_FLAGS, *SANITIZE])
    return Path(shutil.move(built, folder / "sanitized.so"))


def run_tests(interpreter, runtimes, tests):
    """Run tests on a build of the interpreter in another process, and return its status and output."""
    environment = {
        "LD_PRELOAD": ":".join(runtimes),
        # Python does not free everything when it exits. The other two options only save time.
        "ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=8:malloc_context_size=0",
        INTERPRETER_VARIABLE: str(interpreter),
    }
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        "--tb=short",
        "-m",
        "not long",
        f"--basetemp={interpreter.parent}/tmp",
    ]
    # A report ends the process, so pytest must not hold back what C writes to stderr.
    command += ["--capture=sys", "-p", "no:xdist", "-p", "no:cacheprovider", *tests]
    done = subprocess.run(
        command, cwd=CHECKOUT, env=os.environ | environment, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def test_the_sanitizers_find_nothing(bench, runtimes, tmp_path):
    code, output = run_tests(build_sanitized(bench, SOURCE, tmp_path), runtimes, SELECTION)
    assert code == 0 and " passed" in output, output
    assert "Sanitizer" not in output and "runtime error" not in output


def test_the_sanitizers_find_planted_faults(bench, runtimes, tmp_path):
    copy = shutil.copytree(SOURCE.parent, tmp_path / "native")
    for name, sound, faulty in (
        ("workgroups.c", " + 2 * sizeof(Bytes))", " - sizeof(Bytes))"),  # LDS is too small.
        ("tables/integers.h", "b << a % 32)", "b << a)"),
    ):
        text = (copy / name).read_text()
        assert sound in text
        (copy / name).write_text(text.replace(sound, faulty))
    interpreter = build_sanitized(bench, copy / SOURCE.name, tmp_path)

    uses_all_of_lds = TESTS / "test_machine.py::test_a_sound_kernel_passes[gfx942]"
    code, output = run_tests(interpreter, runtimes, [uses_all_of_lds])
    assert code != 0 and "AddressSanitizer: use-after-poison" in output, output
    code, output = run_tests(interpreter, runtimes, [EVERY_ROW])
    assert code != 0 and "runtime error: shift exponent" in output, output
