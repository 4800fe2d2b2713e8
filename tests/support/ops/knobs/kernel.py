"""out[i] = i."""

from dataclasses import dataclass

import flydsl.compiler as flyc
import flydsl.expr as fx

from krepro.authoring.flydsl import pointer


@dataclass
class Spec:
    n: int
    threads: int

    @property
    def grid(self):
        return -(-self.n // self.threads), 1, 1


def build(spec: Spec, arch):
    n, threads = spec.n, spec.threads

    @flyc.kernel
    def count(out: fx.Pointer):
        index = fx.Int32(fx.block_idx.x) * threads + fx.Int32(fx.thread_idx.x)
        if index < n:
            out[index] = index

    @flyc.jit
    def launch(out: fx.Pointer):
        count(out).launch(grid=spec.grid, block=(threads, 1, 1))

    launch(pointer(fx.Int32))
