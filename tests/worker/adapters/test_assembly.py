import pytest

from support import ASSEMBLY


def test_capital_s_is_preprocessed_with_the_rows_fields(examples):
    (examples / ASSEMBLY / "fill.s").rename(examples / ASSEMBLY / "fill.S")
    examples.edit(f"{ASSEMBLY}/fill.S", "s2, 6,", "s2, SHIFT,")
    examples.edit(
        f"{ASSEMBLY}/op.yaml", "fill.s", "fill.S\nname: fill{SHIFT}\ninstances: [{SHIFT: [6, 7]}]"
    )
    results = examples.compile(ops=["fill"], targets=["gfx942"])
    assert results["fill6"].code != results["fill7"].code


@pytest.mark.parametrize("value", ["1.5", "fast"])
def test_a_value_that_cannot_be_an_assembler_symbol_is_refused(examples, value):
    examples.append(f"{ASSEMBLY}/op.yaml", f"instances: [{{MODE: {value}}}]\n")
    (failure,) = examples.validate(ops=["fill"], targets=["gfx942"])
    assert "an assembler symbol is an integer" in failure.cause


def test_lds_is_taken_from_the_kernel_descriptor_which_the_gpu_obeys(examples):
    ask = ".amdhsa_group_segment_fixed_size 163840\n.end_amdhsa_kernel"
    examples.edit(f"{ASSEMBLY}/fill.s", ".end_amdhsa_kernel", ask)
    assert "163840 bytes of LDS" in examples.compile(ops=["fill"], targets=["gfx942"])["fill"].cause
    made = examples.compile(ops=["fill"], targets=["gfx950"])["fill"]
    assert made.built.kernels[0].lds_bytes == 163840
