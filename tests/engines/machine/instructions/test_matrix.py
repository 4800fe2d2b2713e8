"""Compare matrix instructions with NumPy's products. The layouts here restate the manuals' tables."""

import ctypes
import itertools
import shutil
from dataclasses import replace

import numpy as np
import pytest

from krepro.authoring.number_types import TYPES
from krepro.engines.host_compiler import C_FLAGS, compile_shared_library
from krepro.engines.machine.native.library import SOURCE, Library
from support.single_instructions import Trial, fault_of, packed

RANDOM = np.random.default_rng(0)
MIXED_TYPES = ("fp8", "bf8", "fp6", "bf6", "fp4")
INDEX_PAIRS = np.array(list(itertools.combinations(range(4), 2)))


def random_values(type_name, shape):
    """Return values of a type whose products add up exactly in f64, in any order."""
    if type_name.startswith(("i", "u")):
        return TYPES[type_name].decode(TYPES[type_name].encode(RANDOM.integers(0, 256, shape)))
    if TYPES[type_name].bits > 16:
        return RANDOM.integers(-(2**15), 2**15, shape) / 256
    values = TYPES[type_name].every_value()
    return RANDOM.choice(values[(abs(values) >= 1 / 16) & (abs(values) <= 28)], shape)


def dealt(matrix, lanes, run):
    """Return each lane's elements, if each row is dealt out in runs to the lanes that share that row."""
    rows = len(matrix)
    runs = matrix.reshape(rows, -1, lanes // rows, run)
    return runs.transpose(2, 0, 1, 3).reshape(lanes, -1)


def accumulator(matrix, type_name, lanes):
    """Return the words of C or D, for an MFMA in 64 lanes or for a WMMA of gfx12 in 32."""
    return packed(dealt(matrix.T, lanes, run=4 if lanes == 64 else 8), type_name)


def dense_trial(text, types, shape, runs, *, lanes=64, a_scales=1, b_scales=1):
    """Return a trial of random matrices. B is held transposed, so that it is dealt out as A is."""
    a, b = (random_values(name, shape) for name in types[:2])
    c = random_values(types[2], (len(a), len(a)))
    d = c + (a * a_scales) @ (b * b_scales).T
    inputs = [
        packed(dealt(a, lanes, runs[0]), types[0]),
        packed(dealt(b, lanes, runs[1]), types[1]),
        accumulator(c, types[2], lanes),
    ]
    return Trial(text, inputs, accumulator(d, types[2], lanes))


def sparse_trial(text, types, shape, runs, *, lanes=64, index_set=0):
    """Return a trial of a random sparse A. The other sets of indices are zeros, which is not valid."""
    size, depth = shape
    stored, b = random_values(types[0], (size, depth // 2)), random_values(types[1], shape)
    c = random_values(types[2], (size, size))
    indices = RANDOM.choice(INDEX_PAIRS, (size, depth // 4))
    a = np.zeros((size, depth // 4, 4))
    np.put_along_axis(a, indices, stored.reshape(indices.shape), axis=2)
    d = c + a.reshape(shape) @ b.T

    own_indices = dealt(indices.reshape(stored.shape), lanes, runs[0])
    count = own_indices.shape[1]
    index_words = (own_indices << 2 * (np.arange(count) + count * index_set)).sum(axis=1)
    inputs = [
        packed(dealt(stored, lanes, runs[0]), types[0]),
        packed(dealt(b, lanes, runs[1]), types[1]),
        index_words[:, None].astype(np.uint32),
    ]
    return Trial(text, inputs, accumulator(d, types[2], lanes), accumulator(c, types[2], lanes))


def smfmac_trial(target, size, depth, inputs, modifiers="", index_set=0):
    """A lane has one run of A's elements, and B's in runs of four registers."""
    result = "i32" if inputs == "i8" else "f32"
    names = inputs.split("_") if "_" in inputs else [inputs, inputs]
    if target == "gfx942" and "_" in inputs:
        names = [f"{name}_fnuz" for name in names]
    text = f"v_smfmac_{result}_{size}x{size}x{depth}_{inputs} %0, %1, %2, %3 {modifiers}"
    runs = (size * depth // 128, 128 // TYPES[names[0]].bits)
    return sparse_trial(text, (*names, result), (size, depth), runs, index_set=index_set)


# Each line has a size, a depth, the inputs' types, modifiers, and the set of indices that they choose.
SMFMACS = {
    "gfx942": [
        (16, 32, "f16", "abid:3", 3),
        (32, 16, "bf16", "cbsz:1 abid:2", 0),
        (16, 64, "i8", "abid:3", 1),
        (32, 32, "fp8_bf8", "", 0),
    ],
    "gfx950": [
        (16, 64, "bf8_fp8", "abid:1", 1),
        (16, 64, "f16", "abid:1", 1),
        (32, 32, "bf16", "abid:2", 0),
        (16, 128, "fp8_fp8", "abid:1", 0),
        (32, 64, "i8", "", 0),
    ],
}


@pytest.mark.parametrize("target", SMFMACS)
def test_sparse_products_of_cdna(bench, target):
    trials = [smfmac_trial(target, *line) for line in SMFMACS[target]]
    assert fault_of(bench, target, trials) is None


def test_sparse_products_of_gfx12(bench):
    # Each line has a mnemonic's end, modifiers, the types, the depth, A's run and the set of indices.
    lines = [
        ("f32_16x16x32_f16", "index_key:1", ("f16", "f16", "f32"), 32, 4, 1),
        ("f16_16x16x32_f16", "", ("f16", "f16", "f16"), 32, 4, 0),
        ("f32_16x16x32_bf8_fp8", "index_key:1", ("bf8", "fp8", "f32"), 32, 8, 1),
        ("i32_16x16x32_iu8", "neg_lo:[0,1,0]", ("u8", "i8", "i32"), 32, 8, 0),
        ("i32_16x16x32_iu4", "index_key:1 neg_lo:[1,0,0]", ("i4", "u4", "i32"), 32, 8, 1),
        ("i32_16x16x64_iu4", "clamp", ("u4", "u4", "i32"), 64, 16, 0),
    ]
    trials = []
    for name, modifiers, types, depth, run, index_set in lines:
        text = f"v_swmmac_{name} %0, %1, %2, %3 {modifiers}"
        runs = (run, 2 * run)
        trials.append(sparse_trial(text, types, (16, depth), runs, lanes=32, index_set=index_set))
    assert fault_of(bench, "gfx1201", trials) is None


def test_sparse_indices_that_do_not_ascend_are_not_modelled(bench):
    trial = smfmac_trial("gfx942", 16, 32, "f16")
    trial.inputs[2][37] = 0x45  # One pair of one lane has the index 1 twice.
    assert "not modelled" in fault_of(bench, "gfx942", [trial])


def test_xf32_truncates_its_factors_but_not_the_addend(bench):
    trials = []
    for size, depth in ((16, 8), (32, 4)):
        text = f"v_mfma_f32_{size}x{size}x{depth}_xf32 %0, %1, %2, %3"
        a, b, c = (random_values("f32", (size, columns)) for columns in (depth, depth, size))
        mantissas, exponents = np.frexp([a, b])
        short_a, short_b = np.ldexp(np.trunc(mantissas * 2**11), exponents - 11)
        factors = [packed(dealt(factor, 64, run=2), "f32") for factor in (a, b)]
        expected = accumulator(c + short_a @ short_b.T, "f32", 64)
        trials.append(Trial(text, [*factors, accumulator(c, "f32", 64)], expected))
    assert fault_of(bench, "gfx942", trials) is None


def test_a_dense_sum_is_rounded_only_once(bench):
    # Each line has a mnemonic's end, the factors' type, the size and the depth.
    lines = [
        ("16x16x32_f16", "f16", 16, 32),
        ("32x32x16_bf16", "bf16", 32, 16),
        ("16x16x4_f32", "f32", 16, 4),
    ]
    trials = []
    for name, factors, size, depth in lines:
        text, run = f"v_mfma_f32_{name} %0, %1, %2, %3", size * depth // 64
        trials.append(dense_trial(text, (factors, factors, "f32"), (size, depth), (run, run)))
    assert fault_of(bench, "gfx950", trials) is None


@pytest.mark.long
def test_the_interpreter_works_on_a_host_without_avx2(bench, monkeypatch, tmp_path):
    built = compile_shared_library(bench.tools, SOURCE, [*C_FLAGS, "-march=x86-64"])
    path = shutil.move(built, tmp_path / "without_avx2.so")
    monkeypatch.setattr(bench.engine, "library", Library(ctypes.CDLL(path)))
    test_a_dense_sum_is_rounded_only_once(bench)


def test_products_of_many_small_blocks_and_of_f64(bench):
    a, b, c = (random_values(name, (16, 4, 4)) for name in ("f16", "f16", "f32"))
    d = c + a @ b.swapaxes(1, 2)
    a, b = (packed(each.reshape(64, 4), "f16") for each in (a, b))
    c, d = (packed(each.swapaxes(1, 2).reshape(64, 4), "f32") for each in (c, d))
    blocks = Trial("v_mfma_f32_4x4x4_16b_f16 %0, %1, %2, %3", [a, b, c], d)

    a, b = random_values("f64", (2, 16, 4))
    a, b, d = (packed(dealt(each, 64, run=1), "f64") for each in (a, b, b @ a.T + 0.5))
    doubles = Trial("v_mfma_f64_16x16x4_f64 %0, %1, %2, 0.5", [a, b], d)
    assert fault_of(bench, "gfx942", [blocks, doubles]) is None


def mixed_trial(text, a_type, b_type, size, scale_depth, lanes):
    """Return a trial of an `f8f6f4` instruction without its scales, and the scales of A and of B."""
    shape = (size, 2048 // size)
    exponents = RANDOM.integers(-3, 4, (2, size, shape[1] // scale_depth))
    a_scales, b_scales = np.repeat(2.0**exponents, scale_depth, axis=2)
    runs = [16 if TYPES[name].bits == 8 else 32 for name in (a_type, b_type)]
    types = (a_type, b_type, "f32")
    trial = dense_trial(text, types, shape, runs, lanes=lanes, a_scales=a_scales, b_scales=b_scales)
    return trial, exponents + 127


def test_gfx950_mixes_and_scales_floats_of_8_6_and_4_bits(bench):
    trials = []
    for size, a, b in ((16, 2, 0), (32, 1, 3), (16, 3, 4), (32, 2, 2)):
        text = (
            f"v_mfma_scale_f32_{size}x{size}x{2048 // size}_f8f6f4 %0, %1, %2, %3, %4, %5 "
            f"op_sel:[1,0,0] op_sel_hi:[0,1,0] cbsz:{a} blgp:{b}"
        )
        trial, scales = mixed_trial(text, MIXED_TYPES[a], MIXED_TYPES[b], size, 32, lanes=64)
        a_words, b_words = (dealt(each, 64, run=1).astype(np.uint32) for each in scales)
        trials.append(replace(trial, inputs=[*trial.inputs, a_words << 8, b_words << 16]))
    assert fault_of(bench, "gfx950", trials) is None


def test_gfx1250_mixes_and_scales_floats_of_8_6_and_4_bits(bench):
    name = "f32_16x16x128_f8f6f4 %0, %1, %2, %3"
    types, runs = ("fp8", "bf6", "f32"), (16, 32)
    unscaled = f"v_wmma_{name} matrix_b_fmt:MATRIX_FMT_BF6"
    scaled_by_one = f"v_wmma_scale_{name}, 0, 0 matrix_b_fmt:MATRIX_FMT_BF6"
    trials = [
        dense_trial(each, types, (16, 128), runs, lanes=32) for each in (unscaled, scaled_by_one)
    ]
    for kind, scale_depth, a, b in (("scale", 32, "fp4", "bf8"), ("scale16", 16, "fp8", "fp6")):
        text = (
            f"v_wmma_{kind}_{name}, %4, %5 matrix_a_fmt:MATRIX_FMT_{a.upper()} "
            f"matrix_b_fmt:MATRIX_FMT_{b.upper()} matrix_b_scale:MATRIX_SCALE_ROW1"
        )
        trial, (a_scales, b_scales) = mixed_trial(text, a, b, 16, scale_depth, lanes=32)
        a_words = packed(np.vstack([a_scales, 0 * a_scales]), "u8")
        b_words = packed(np.vstack([0 * b_scales, b_scales]), "u8")
        trials.append(replace(trial, inputs=[*trial.inputs, a_words, b_words]))
    assert fault_of(bench, "gfx1250", trials) is None
