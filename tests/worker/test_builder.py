import pytest

from krepro.worker.errors import BuildError, RefusedError
from support.specs import builder


@pytest.mark.parametrize(
    "parameters",
    [
        "arch",
        "spec: Spec, target",
        "spec: Spec, arch, *, tune=1",
        "spec: Spec, arch, **more",
        "spec: Spec, *more, arch",
    ],
)
def test_a_builder_takes_only_a_spec_and_arch(parameters):
    with pytest.raises(BuildError, match="exactly"):
        builder(f"def build_other({parameters}): pass", "build_other")


def test_a_builder_need_not_take_arch():
    plain = builder("def build_plain(spec: Spec): return spec.n", "build_plain")
    assert plain.build(plain.accept({"n": 3})) == 3


def test_a_spec_that_stands_in_for_arch_must_name_the_target():
    source = "@dataclass\nclass For:\n    arch: str = 'gfx942'\ndef build_for(spec: For): pass"
    with pytest.raises(RefusedError, match="`arch: gfx950`"):
        builder(source, "build_for").accept({})
    assert builder(source, "build_for").accept({"arch": "gfx950"}).arch == "gfx950"


def test_the_first_predicate_with_a_usable_signature_wins():
    unusable = (
        "def is_valid_a(tile: Tile): return False\ndef is_valid_b(spec: Spec, more): return False\n"
    )
    usable = "def is_valid_c(spec: Spec, arch): return False, f'not on {arch}'\n"
    named = "def supports_it(spec: Spec): return spec.n > 0\n"
    assert builder(unusable).accept({"n": 1}).n == 1
    with pytest.raises(RefusedError, match="not on gfx950"):
        builder(unusable + usable).accept({"n": 1})
    assert builder(usable + named).accept({"n": 1}).n == 1
    with pytest.raises(RefusedError, match="supports_it returned False"):
        builder(usable + named).accept({"n": 0})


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
def test_a_predicate_that_is_named_after_its_builder_is_always_called(predicate):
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
def test_a_predicate_that_cannot_be_understood_is_an_error(predicate, cause):
    with pytest.raises(BuildError, match=cause):
        builder(predicate).accept({"n": 1})


def test_predicates_are_tried_in_the_order_of_their_definition():
    first = "def is_valid_z(spec: Spec): return False\n"
    second = "def is_valid_a(spec: Spec): return True\n"
    with pytest.raises(RefusedError, match="is_valid_z returned False"):
        builder(first + second).accept({"n": 1})


@pytest.mark.parametrize(
    "predicate",
    [
        "@functools.lru_cache\ndef is_valid(spec: 'Spec'): return spec.n > 0",
        "def above(low, spec: 'Spec'): return spec.n > low\nis_valid = functools.partial(above, 0)",
        "class Rule:\n  def __call__(self, spec: 'Spec'): return spec.n > 0\nis_valid = Rule()",
        "class is_valid:\n  def __new__(cls, spec: 'Spec'): return spec.n > 0",
        "def is_valid(spec: 'only_for_checkers.Spec', arch: 'Arch'): return spec.n > 0",
        "is_valid_built_in = max\ndef is_valid(spec: Spec): return spec.n > 0",
        "def is_valid_a(tile: 'unknown.Tile'): return False\ndef is_valid(spec: Spec): return spec.n",
    ],
)
def test_any_callable_that_takes_the_spec_is_a_predicate(predicate):
    source = f"import functools\n{predicate}"
    assert builder(source).accept({"n": 1}).n == 1
    with pytest.raises(RefusedError, match="is_valid returned False"):
        builder(source).accept({"n": 0})


@pytest.mark.parametrize(
    "source",
    [
        "def build_other(spec: 'Spec', arch: 'Arch') -> 'KernelDef': return spec.n",
        "import functools\ndef build(extra, spec: 'Spec', arch): return spec.n\n"
        "build_other = functools.partial(build, 0)",
    ],
)
def test_only_the_spec_annotation_of_a_builder_must_resolve(source):
    other = builder(source, "build_other")
    assert other.build(other.accept({"n": 3})) == 3


def test_a_spec_class_that_only_a_type_checker_knows_is_an_error():
    with pytest.raises(BuildError, match="annotate 'spec' of build_other with a dataclass"):
        builder("def build_other(spec: 'Unknown', arch): pass", "build_other")
