import types

import pytest

from krepro.worker.builder import Builder, completed_fields
from krepro.worker.errors import BuildError, RefusedError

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
    sizes: tuple[int, ...] = 0

def build_it(spec: Spec, *, arch): return spec
"""


def builder(extra="", name="build_it"):
    module = types.ModuleType("source")
    exec(compile(SOURCE + extra, "source", "exec", dont_inherit=True), vars(module))
    return Builder(module, name, "gfx950")


def test_defaults_are_filled_in_and_nested_specs_are_built():
    fields = completed_fields(builder().accept({"n": 1, "tile": {}}))
    assert (fields["mode"], fields["tile"]) == ("a", {"m": 64})


def test_an_ambiguous_value_follows_its_field():
    spec = builder().accept({"n": "8", "causal": "no", "epsilon": "1e-5", "label": "no"})
    assert (spec.n, spec.causal, spec.epsilon, spec.label) == (8, False, 1e-5, "no")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "needs a value for 'n'"),
        ({"n": 1, "mdoe": "a"}, "did you mean 'mode'"),
        ({"n": 1, "mode": "c"}, "use one of 'a', 'b'"),
        ({"n": 1, "tile": {"k": 1}}, "Tile has no field 'k'"),
        ({"n": 1, "either": 1}, "union of several types"),
        ({"n": 1, "sizes": 1}, "list or tuple"),
        ({"n": 1, "label": 1e-5}, "put it in quotes"),
        ({"n": "many"}, "must be one int"),
    ],
)
def test_a_bad_spec_is_refused(fields, reason):
    with pytest.raises(RefusedError, match=reason):
        builder().accept(fields)


@pytest.mark.parametrize(
    "parameters",
    [
        "spec: Spec",
        "spec: Spec, arch, *, tune=1",
        "spec: Spec, arch, **more",
        "spec: Spec, *more, arch",
    ],
)
def test_a_builder_takes_only_a_spec_and_arch(parameters):
    with pytest.raises(BuildError, match="exactly"):
        builder(f"def build_other({parameters}): pass", "build_other")


def test_the_first_fitting_predicate_wins():
    unfit = (
        "def is_valid_a(tile: Tile): return False\ndef is_valid_b(spec: Spec, more): return False\n"
    )
    fitting = "def is_valid_c(spec: Spec, arch): return False, f'not on {arch}'\n"
    named = "def supports_it(spec: Spec): return spec.n > 0\n"
    assert builder(unfit).accept({"n": 1}).n == 1
    with pytest.raises(RefusedError, match="not on gfx950"):
        builder(unfit + fitting).accept({"n": 1})
    assert builder(fitting + named).accept({"n": 1}).n == 1
    with pytest.raises(RefusedError, match="supports_it returned False"):
        builder(fitting + named).accept({"n": 0})


@pytest.mark.parametrize(
    "predicate",
    [
        "def supports_it(spec, arch): return spec.n > 0",
        "def supports_it(arch, spec): return spec.n > 0",
        "def supports_it(*, spec, arch): return spec.n > 0",
        "import functools\n@functools.cache\ndef supports_it(spec: Spec, arch): return spec.n > 0",
        "def supports_it(spec: 'OnlyForTypeCheckers'): return [spec.n > 0, 'too small']",
        "import functools\nsupports_it = functools.partial(lambda spec, low: spec.n > low, low=0)",
    ],
)
def test_a_predicate_that_is_named_after_its_builder_is_always_asked(predicate):
    assert builder(predicate).accept({"n": 1}).n == 1
    with pytest.raises(RefusedError):
        builder(predicate).accept({"n": 0})


@pytest.mark.parametrize(
    ("predicate", "cause"),
    [
        ("def supports_it(spec, target): return True", r"must take \(spec\) or \(spec, arch\)"),
        ("def supports_it(spec): return 'too small'", "returned text"),
    ],
)
def test_a_predicate_that_cannot_be_understood_is_not_passed_over(predicate, cause):
    with pytest.raises(BuildError, match=cause):
        builder(predicate).accept({"n": 1})


@pytest.mark.parametrize(
    "fields",
    [{"n": 1.5}, {"n": True}, {"n": None}, {"causal": 2}, {"epsilon": True}, {"label": None}],
)
def test_a_value_of_another_type_is_refused_unless_a_lock_records_it(fields):
    with pytest.raises(RefusedError, match="must be one"):
        builder().accept({"n": 1} | fields)
    assert fields.items() <= completed_fields(builder().recall({"n": 1} | fields)).items()
