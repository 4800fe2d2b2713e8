"""The catalog's convolution with a run-time shape: its limits, and its reference."""

import csv
import importlib
import json
import sys
from unittest import mock

import pytest

from support import CHECKOUT, CONV

DYNAMIC = "rocke/conv_fwd_dynamic"
ROW = "[{dtype: fp16, tile_k: 64, vector_size_a: 8, vector_size_b: 8, vector_size_c: 8}]"
SMALL = {"N": 1, "Hi": 8, "Wi": 8, "C": 8, "K": 8, "Y": 1, "X": 1}


@pytest.fixture
def host(monkeypatch):
    for op in (CONV, DYNAMIC):
        monkeypatch.syspath_prepend(CHECKOUT / op)
    with mock.patch.dict(sys.modules):  # other ops have modules of the same names
        yield importlib.import_module("host")


def test_each_request_of_the_fixed_convolution_has_an_object(host):
    lock = json.loads((CHECKOUT / DYNAMIC / "gfx950.lock.json").read_text())
    specs = [host.Spec(**built["spec"]) for built in lock["objects"].values()]
    lines = (CHECKOUT / CONV / "requests.csv").read_text().splitlines()
    requests = list(csv.DictReader(line for line in lines if not line.startswith("#")))
    assert len(requests) == 61
    for request in requests:
        dtype = request.pop("dtype")
        shape = host.Shape(**{name: int(value) for name, value in request.items()})
        assert any(spec.dtype == dtype and not host.refusal(spec, shape) for spec in specs), shape


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"sH": 0}, "sH must be"),
        ({"groups": 3}, "the groups must divide"),
        ({"C": 24, "K": 16, "groups": 2}, "input channels"),
        ({"K": 12}, "output channels"),
        ({"Y": 2, "dH": 8}, "larger than the padded image"),
        ({"pW": 2**30, "sW": 2**30}, "32-bit coordinates"),
        ({"C": 2**24}, "A has 2 GiB"),
        ({"N": 65536}, "the grid"),
    ],
)
def test_a_shape_past_a_limit_is_refused(host, change, reason):
    spec = host.Spec("fp16", 64, 64, 64, 8, 8, 8)
    assert host.refusal(spec, host.Shape(**SMALL)) is None
    assert reason in host.refusal(spec, host.Shape(**SMALL | change))


@pytest.mark.parametrize("divisor", [1, 2, 3, 7, 112, 641, 2**16 + 1, 2**30, 2**31 - 1])
def test_a_reciprocal_divides_every_31_bit_number_at_the_edges(host, divisor):
    multiplier, shift = host.reciprocal(divisor)
    assert -(2**31) <= multiplier < 2**31
    last_multiple = (2**31 - 1) // divisor * divisor
    for number in (0, divisor - 1, divisor, last_multiple - 1, last_multiple, 2**31 - 1):
        total = (number * (multiplier % 2**32) >> 32) + number
        assert total < 2**32 and total >> shift == number // divisor


@pytest.mark.long
@pytest.mark.parametrize(
    ("old", "new", "case"),
    [
        ('x * argument("dW")', 'x * argument("dH")', "strides and dilation"),
        (' + self.group * argument("cpg")', "", "groups"),
        ('("M")) & (depth < argument("K_gemm"))', '("M"))', "strides that skip pixels"),
        ('(pixel < argument("M")) & (channel', "(channel", "tensors that are not packed"),
    ],
    ids=["swapped dilation", "wrong group", "read past the filter", "write past the last pixel"],
)
def test_the_reference_finds_a_planted_fault(empty, toolchain, old, new, case):
    empty.add_op(CONV, CHECKOUT / CONV)
    (empty / CONV / "op.yaml").unlink()  # only its modules are needed
    empty.add_catalog_op(DYNAMIC, "gfx950", ROW)
    empty.edit(f"{DYNAMIC}/implicit_gemm.py", old, new)
    empty.regenerate()
    outcome = empty.krepro("numerics", "--json")
    assert outcome.codes == {"numerics-failed"} and f"case '{case}'" in outcome.out
    assert "case 'pointwise, in whole tiles'" not in outcome.out
