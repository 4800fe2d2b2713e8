import pytest

from krepro.worker.builder import spec_to_json
from krepro.worker.errors import RefusedError
from support.specs import builder
from support.tiny import add_builder


def test_defaults_are_filled_in_and_nested_specs_are_built():
    fields = spec_to_json(builder().accept({"n": 1, "tile": {}}))
    assert (fields["mode"], fields["tile"]) == ("a", {"m": 64})


def test_an_ambiguous_value_is_read_as_the_type_of_its_field():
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
        ({"n": "many"}, "must be of type int"),
    ],
)
def test_a_bad_spec_is_refused(fields, reason):
    with pytest.raises(RefusedError, match=reason):
        builder().accept(fields)


@pytest.mark.parametrize(
    "fields",
    [{"n": 1.5}, {"n": True}, {"n": None}, {"causal": 2}, {"epsilon": True}, {"label": None}],
)
def test_a_value_of_another_type_is_refused_unless_a_lock_records_it(fields):
    with pytest.raises(RefusedError, match="must be of type"):
        builder().accept({"n": 1} | fields)
    assert fields.items() <= spec_to_json(builder().accept_recorded({"n": 1} | fields)).items()


def test_a_tuple_default_is_completed_as_a_list():
    assert spec_to_json(builder().accept({"n": 1}))["sizes"] == [1, 2]


def test_a_field_whose_type_only_a_type_checker_knows_takes_values_unchanged():
    source = """
@dataclass
class Wider(Spec):
    dtype: "torch.dtype" = "f16"
    mask: Optional["Mask"] = None
    other: "Tile | None" = None

def build_wider(spec: Wider, arch): pass
"""
    wider = builder(source, "build_wider")
    row = wider.restore_text_cells(
        {"n": "8", "dtype": 16, "mask": "no", "other": {}}, {"dtype": "16"}
    )
    spec = wider.accept(row)
    assert (spec.dtype, spec.mask) == (16, "no")
    assert (spec.n, spec.other.m) == (8, 64)  # The other fields keep their types.


@pytest.mark.parametrize("number", ["-inf", "nan"])
def test_a_field_that_json_cannot_hold_is_refused_by_name(empty, toolchain, number):
    add_builder(empty, "rocke/k")
    empty.edit("rocke/k/kernel.py", "n: int\n", f"n: int\n    mask: float = float('{number}')\n")
    assert "mask" in empty.compile()["k1"].cause


def test_a_decimal_comma_is_read_and_a_header_in_another_letter_case_is_reported(empty, toolchain):
    add_builder(empty, "rocke/k", rows=(), more="")
    empty.edit("rocke/k/kernel.py", "n: int\n", "n: int\n    gain: float = 1.0\n")
    empty.append("rocke/k/op.yaml", "  - {table: rows.csv}\n")
    empty.write("rocke/k/rows.csv", "n;gain\n1;0,25\n")
    assert empty.compile()["k1"].built.spec == {"n": 1, "gain": 0.25}
    empty.write("rocke/k/rows.csv", "n;Gain\n1;0,25\n")
    assert "another letter case" in empty.validate()[0].cause
