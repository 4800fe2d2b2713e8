from krepro.model.spec_defaults import SpecDefaults

FILES = {
    "op/kernel.py": """
from lib.specs import Tiled as Spec
def build(spec: "Spec", arch): ...
""",
    "op/lib/specs.py": """
from .sizes import TILE
class Base:
    mode: str = "fast"
    depth: int = 1
class Tiled(Base):
    tile: int = TILE
    depth: int = 2 * TILE
    shift: int = field(default=-1)
    window: int | None = None
    circle: int = A
A = B
B = A
""",
    "op/lib/sizes.py": "TILE = 32\nTILE = 64",
}


def test_constants_are_followed_through_imports_and_base_classes():
    defaults = SpecDefaults(lambda path: FILES.get(path, "").encode() or None, ["op"])
    assert defaults.for_builder("kernel.py", "build") == {
        "mode": "fast",
        "tile": 64,
        "shift": -1,
        "window": None,
    }
    assert (
        defaults.for_builder("kernel.py", "other")
        == defaults.for_builder("absent.py", "build")
        == {}
    )
