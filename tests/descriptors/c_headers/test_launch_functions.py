"""Compile a header's launch function, and compare it with the launcher's own arithmetic."""

import random
import runpy

import pytest

from support import OPS

PROGRAM = """
#include <stdio.h>
#include "flydsl_launchers.h"

static void show(krepro_launch l) {
  printf("%u %u %u %u %u %u\\n", l.grid[0], l.grid[1], l.grid[2], l.block[0], l.dynamic_lds, l.order);
}

int main(void) {
  flydsl_launchers_args_1 mixed;
  flydsl_launchers_args_2 plain = {0};
  long long stride, batches;
  int rows, n;
  while (scanf("%d %lld %d %lld", &rows, &stride, &n, &batches) == 4) {
    mixed.x_layout.shape0 = rows, mixed.x_layout.stride0 = stride, mixed.n = n;
    show(flydsl_launchers_launch_1("gfx942", "arithmetic", &mixed, batches));
  }
  show(flydsl_launchers_launch_2("gfx942", "condition", &plain, 9, 0));
  show(flydsl_launchers_launch_2("gfx942", "condition", &plain, 3, 0));
  show(flydsl_launchers_launch_2("gfx942", "loop", &plain, 3, 0));
  show(flydsl_launchers_launch_2("gfx942", "conditio", &plain, 9, 0));
  return 0;
}
"""


@pytest.mark.parametrize("compiler", ["cc -std=c11 -x c", "c++ -std=c++17 -x c++"])
def test_the_function_gives_the_launchers_own_grid(launchers, program, compiler):
    program(compiler.split()[0])
    grid_of = runpy.run_path(OPS / "launchers/sizes.py")["grid_of"]
    generator = random.Random(1)
    samples = [
        [generator.randrange(1, 1 << generator.randrange(1, 20)) for _ in range(4)]
        for _ in range(500)
    ]
    launchers.krepro("headers")
    launchers.write("host", PROGRAM)
    launchers.write("samples", "\n".join(" ".join(map(str, each)) for each in samples))
    launchers.sh(f"{compiler} -Wall -Wextra -Werror -pedantic -Ibuild/include host -o run")
    lines = [
        tuple(map(int, line.split())) for line in launchers.sh("./run < samples").out.splitlines()
    ]
    assert lines[:-4] == [(*grid_of(*each), 64, each[2] * 4, 1) for each in samples]
    assert lines[-4:] == [(9, 1, 1, 64, 1024, 1), (0, 0, 0, 64, 1024, 1), (0,) * 6, (0,) * 6]
    assert "float gain;" in (launchers / "build/include/flydsl_launchers.h").read_text()
