"""Run `krepro numerics` on kernels of a few LLVM instructions each; see `support/ops/probe`."""

import re
from pathlib import PurePosixPath

import pytest

from support.ops.probe import probes

# For each probe that fails, a pattern for the message of each of its findings.
FAILURES = {
    "not_modelled": ["the machine engine lacks v_lerp_u8"],
    "spins_once": ["case 'n=0': did not finish in 5 s"],
    "wild_pointer": ["read at the null or wild address 0x0$", "at the null or wild address 0x10$"],
    "first_wave_produces": ["has a race in LDS"] * 2,
    "lds_overrun": ["wrote past the end of the launch's LDS"] * 2,
}


@pytest.mark.long
def test_sound_probes_pass_and_each_fault_ends_only_its_case(empty, toolchain):
    empty.add_op("rocke/probe")
    compiled = empty.regenerate().compiled
    result = empty.krepro("numerics", "--json").json
    messages, codes = {}, {}
    for finding in result["findings"]:
        probe = PurePosixPath(finding["path"]).stem
        messages.setdefault(probe, []).append(finding["message"])
        codes[probe] = finding["code"]

    assert messages.keys() == FAILURES.keys(), messages
    for probe, patterns in FAILURES.items():
        for pattern, message in zip(patterns, messages[probe], strict=True):
            assert re.search(pattern, message)
    assert result["passed"] == compiled - len(FAILURES)
    assert codes.pop("not_modelled") == "numerics-cannot-run"
    assert set(codes.values()) == {"numerics-failed"}


@pytest.mark.parametrize(
    ("target", "probe"),
    [("gfx1170", "wmma_gfx12"), ("gfx1200", "wmma_gfx12_wave64"), ("gfx1250", "wmma_gfx1250")],
)
def test_a_matrix_product_on_the_bench(bench, target, probe):
    """The bench can also compile for gfx1170, which no rocKE op can."""
    spec = probes.Spec(probe)
    kernel = probes.build(spec, target)
    (case,) = probes.cases(spec, target)
    assert bench.fault(bench.compile_ir(kernel.ir, target, *kernel.options), case) is None
