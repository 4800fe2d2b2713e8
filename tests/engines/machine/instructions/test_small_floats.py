"""Compare the conversions of whole vectors of small floats, and their transposing read, with NumPy."""

import itertools

import numpy as np
import pytest

from krepro.authoring.number_types import TYPES
from krepro.authoring.numerics import Tensor
from krepro.engines.interface import CannotRunError
from support.single_instructions import Trial, fault_of, packed

RANDOM = np.random.default_rng(0)


def random_scales(lanes):
    """Return a power of two for each lane, and words that also have a mantissa, which must not count."""
    scales = 2.0 ** RANDOM.integers(-3, 4, (lanes, 1))
    return scales, packed(scales * 1.75, "f32")


def narrowing_trial(count, small, wide, lanes):
    """Return a trial with every value of the small type, every tie, and values on both sides of each."""
    ordered = np.unique(TYPES[small].every_value())
    ordered = ordered[np.isfinite(ordered)]
    ties = (ordered[1:] + ordered[:-1]) / 2
    candidates = [ordered, ties, ties * 1.01, ties * 0.99]
    if TYPES[small].bits < 8:  # These types saturate.
        candidates.append([-100, 100])
    scales, scale_words = random_scales(lanes)
    values = np.resize(RANDOM.permutation(np.concatenate(candidates)), (lanes, count))
    values = Tensor("", values * scales, wide)[...]
    expected = packed(values / scales, small)
    if (count, wide) == (32, "f32"):
        halves = [packed(values[:, first::2], wide) for first in (0, 1)]
        text = f"v_cvt_scalef32_2xpk16_{small}_f32 %0, %1, %2, %3"
        return Trial(text, [*halves, scale_words], expected)
    text = f"v_cvt_scalef32_pk{count}_{small}_{wide} %0, %1, %2"
    return Trial(text, [packed(values, wide), scale_words], expected)


def test_gfx950_converts_vectors_from_and_to_6_bits(bench):
    trials = []
    for small, wide in itertools.product(("fp6", "bf6"), ("f32", "f16", "bf16")):
        values = RANDOM.choice(TYPES[small].every_value(), (64, 32))
        scales, scale_words = random_scales(64)
        text = f"v_cvt_scalef32_pk32_{wide}_{small} %0, %1, %2"
        trials.append(
            Trial(text, [packed(values, small), scale_words], packed(values * scales, wide))
        )
        trials.append(narrowing_trial(32, small, wide, lanes=64))
    assert fault_of(bench, "gfx950", trials) is None


def test_gfx1250_converts_vectors_to_small_floats(bench):
    forms = [(8, "fp8", "f32"), (8, "bf8", "bf16"), (8, "fp4", "f16"), (16, "bf6", "f32")]
    assert fault_of(bench, "gfx1250", [narrowing_trial(*form, lanes=32) for form in forms]) is None


def test_overlapping_and_stochastic_conversions_of_vectors_cannot_run(bench):
    body = """
      __asm__ volatile("v_cvt_scalef32_2xpk16_fp6_f32 v[16:21], v[0:15], v[16:31], 1.0\\n"
                       "v_cvt_scalef32_sr_pk32_fp6_f16 v[16:21], v[0:15], v22, 1.0");"""
    missing = "fp6_f32 with a destination that overlaps a source, v_cvt_scalef32_sr_pk32_fp6_f16$"
    with pytest.raises(CannotRunError, match=missing):
        bench.check("gfx950", body, [], np.zeros(64))


def test_gfx950_transposes_elements_of_6_bits_as_it_reads_lds(bench):
    body = """
      typedef VECTOR(i32, 3) Row;
      LDS Row tile[64];
      GLOBAL const i32 *given = (GLOBAL const i32 *)a + 3 * THREAD;
      tile[THREAD] = (Row){given[0], given[1], given[2]};
      Row column = __builtin_amdgcn_ds_read_tr6_b96_v3i32(&tile[THREAD]);
      for (int n = 0; n < 3; n++) ((GLOBAL i32 *)out)[3 * THREAD + n] = column[n];"""
    matrices = RANDOM.choice(TYPES["fp6"].every_value(), (4, 16, 16))
    rows, columns = (
        packed(each.reshape(64, 16), "fp6") for each in (matrices, matrices.swapaxes(1, 2))
    )
    assert bench.check("gfx950", body, [Tensor("a", rows, "u32")], columns, "u32") is None
