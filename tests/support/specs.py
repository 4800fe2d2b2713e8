"""A builder with a spec of every kind of field. It needs no compiler."""

import sys
import types

from krepro.worker.builder import Builder

SOURCE = """
from dataclasses import dataclass
from typing import Literal, Optional

@dataclass
class Tile:
    m: int = 64

@dataclass
class Spec:
    n: int
    mode: Literal["a", "b"] = "a"
    tile: Optional[Tile] = None
    causal: bool = False
    epsilon: float = 0.0
    label: str = ""
    either: int | str = 0
    sizes: tuple[int, ...] = (1, 2)

def build_it(spec: Spec, *, arch): return spec
"""


def builder(extra="", name="build_it"):
    module = types.ModuleType("spec_source")
    sys.modules[module.__name__] = module  # where the names in a class's annotations are looked up
    exec(compile(SOURCE + extra, "source", "exec", dont_inherit=True), vars(module))
    return Builder(module, name, "gfx950")
