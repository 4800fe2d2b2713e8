"""Check which kernels the machine engine reports for a race in global memory."""

import functools
import re
import time
from dataclasses import replace

import numpy as np
import pytest

from krepro.authoring.numerics import Tensor
from krepro.common.requests import NumericsCheck
from krepro.common.responses import CannotRun, CasePassed
from krepro.engines.buffers import Buffer
from krepro.engines.cases.driver import run_case
from krepro.engines.interface import Conditions, DeadlineError, KernelFaultError, PreparedLaunch
from krepro.engines.machine import engine
from krepro.formats import code_object
from krepro.isa.chips import Caches, chip_of
from support.bench import long
from support.races import (
    Kernel,
    case_of,
    in_one_workgroup,
    last_workgroup,
    locked,
    past_the_caches,
    source_of,
    stream_k,
    with_the_sum,
    work_queue,
)

NO_ORDER = "nothing orders the two"
NO_RELEASE = "a release .*is missing"
NO_ACQUIRE = "an acquire is missing"
NO_BARRIER = "no barrier separates"
ONE_WAVE = 32

RIGHT = {
    "split_k_by_atomics": Kernel(with_the_sum("")),
    "split_k_by_swaps": Kernel(
        """i32 old = out[THREAD];
        while (!__scoped_atomic_compare_exchange_n(out + THREAD, &old, old + in[OWN], false,
               __ATOMIC_RELAXED, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE));"""
    ),
    "last_workgroup": Kernel(last_workgroup()),
    "one_thread_releases_for_all": Kernel(
        last_workgroup(
            release="BARRIER()",
            ticket="__scoped_atomic_fetch_add(flags, 1, __ATOMIC_ACQ_REL, __MEMORY_SCOPE_DEVICE)",
            acquire="BARRIER()",
        )
    ),
    "last_workgroup_reads_atomic_sums": Kernel(
        last_workgroup(
            store="ATOMIC(fetch_add, DEVICE, partials + THREAD, in[OWN])",
            load="g ? 0 : partials[THREAD]",
        )
    ),
    "stream_k": Kernel(stream_k()),
    "system_scope": Kernel(
        stream_k(release='RELEASE(""); BARRIER()', acquire='BARRIER(); ACQUIRE("")')
    ),
    "flag_for_each_thread": Kernel(
        stream_k(
            release='RELEASE("agent")',
            signal="ATOMIC(store_n, DEVICE, flags + OWN, 1)",
            poll="while (!ATOMIC(load_n, DEVICE, flags + OWN - THREADS))",
            acquire='ACQUIRE("agent")',
        )
    ),
    "flag_is_polled_by_an_update_and_reset": Kernel(
        stream_k(
            poll="if (THREAD == 0) while (!ATOMIC(fetch_max, DEVICE, flags + GROUP - 1, 0))",
            acquire='ACQUIRE("agent"); if (THREAD == 0) flags[GROUP - 1] = 0; BARRIER()',
        )
    ),
    "past_the_caches": Kernel(past_the_caches()),
    "lock": Kernel(locked()),
    "lock_by_a_swap": Kernel(locked("while (!SWAP(flags, 0, 1))")),
    "work_queue": Kernel(work_queue("ATOMIC(fetch_add, DEVICE, out + THREAD, in[own])")),
    "swaps_beside_additions": Kernel(
        with_the_sum(
            """if (GROUP & 1) ATOMIC(fetch_nand, DEVICE, partials + THREAD, in[OWN]);
            else ATOMIC(fetch_add, DEVICE, partials + THREAD, 1)"""
        )
    ),
    "all_raise_one_flag_and_poll_it": Kernel(
        with_the_sum(
            "ATOMIC(store_n, DEVICE, flags, 1); partials[OWN] = ATOMIC(load_n, DEVICE, flags)"
        )
    ),
    "counts_its_polls": Kernel(
        stream_k(
            poll="""if (THREAD == 0) while (!ATOMIC(load_n, DEVICE, flags + GROUP - 1))
            flags[GROUPS + GROUP] = ATOMIC(fetch_add, DEVICE, flags + 2 * GROUPS, 1)"""
        )
    ),
    "reads_the_sum_of_two_workgroups_back": Kernel(
        stream_k(load="partials[OWN - THREADS] + (GROUP > 1 && !partials[OWN - 2 * THREADS])")
    ),
    "barrier": Kernel(in_one_workgroup("BARRIER()")),
    "counter_in_lds": Kernel(
        "LDS i32 count; count = 0; BARRIER();"
        + in_one_workgroup(
            """RELEASE("workgroup"); ATOMIC(fetch_add, WRKGRP, &count, 1);
            while (ATOMIC(fetch_max, WRKGRP, &count, in[0]) < THREADS);
            ACQUIRE("workgroup")"""
        )
    ),
    "neighbouring_bytes": Kernel(
        with_the_sum(
            "((GLOBAL u8 *)partials)[THREAD % 64 * 8 + THREAD / 64 * 4 + GROUP] = OWN + GROUP"
        )
    ),
    "all_store_one_value_and_read_it": Kernel(
        with_the_sum("*partials = 7; NOTHING(); flags[OWN] = partials[in[OWN] >> 20]")
    ),
}
WRONG = {
    "plain_sum": Kernel("out[THREAD] += in[OWN];", NO_ORDER),
    "non_temporal_sum": Kernel(
        "out[THREAD] = __builtin_nontemporal_load(out + THREAD) + in[OWN];", NO_ORDER
    ),
    "plain_sum_from_a_queue": Kernel(work_queue("out[THREAD] += in[own]"), "of out"),
    "tiles_of_a_queue_hand_over": Kernel(
        work_queue(
            """partials[own] = in[own] + (tile ? partials[own - THREADS] : 0);
            if (tile == GROUPS - 1) out[THREAD] = partials[own]"""
        ),
        "of partials",
    ),
    "lock_that_is_tried_once": Kernel(locked("SWAP(flags, 0, 1)"), "of (out|flags)"),
    "lock_by_a_load_and_a_store": Kernel(
        locked("while (ATOMIC(load_n, DEVICE, flags)); ATOMIC(store_n, DEVICE, flags, 1)"),
        "of (out|flags)",
    ),
    "load_long_before_a_swap": Kernel(
        with_the_sum(
            """flags[OWN] = partials[THREAD]; BARRIER();
            ATOMIC(fetch_nand, DEVICE, partials + THREAD, in[OWN])"""
        ),
        "of partials",
    ),
    "cleared_by_the_first_workgroup": Kernel(with_the_sum("if (!GROUP) out[THREAD] = 0"), NO_ORDER),
    "different_values": Kernel(with_the_sum("partials[THREAD] = GROUP"), NO_ORDER),
    "same_value_at_last": Kernel(
        with_the_sum("if (!GROUP) partials[THREAD] = 1; NOTHING(); partials[THREAD] = 2"), NO_ORDER
    ),
    "stores_what_memory_holds": Kernel(
        with_the_sum("if (GROUP) flags[OWN] = partials[THREAD]; else partials[THREAD] = 0"),
        NO_ORDER,
    ),
    "one_byte_of_a_wide_store": Kernel(
        with_the_sum(
            """if (GROUP == 0) ((GLOBAL VECTOR(i32, 4) *)partials)[THREAD] = 1;
            if (GROUP == 1 && THREAD == 0) ((GLOBAL u8 *)partials)[1029] = 9"""
        ),
        f"byte 1029 of partials.*{NO_ORDER}",
    ),
    "plain_ticket": Kernel(last_workgroup(ticket="(*flags)++"), f"of flags.*{NO_ORDER}"),
    "last_workgroup_with_no_release": Kernel(
        last_workgroup(release="NOTHING()"), NO_RELEASE, ONE_WAVE
    ),
    "last_workgroup_with_no_acquire": Kernel(last_workgroup(acquire="BARRIER()"), NO_ACQUIRE),
    "last_workgroup_with_no_barrier": Kernel(
        last_workgroup(release='RELEASE("agent")'), "a barrier before the atomic"
    ),
    "atomic_sums_with_no_acquire": Kernel(
        last_workgroup(
            store="ATOMIC(fetch_nand, DEVICE, partials + THREAD, 0)", acquire="BARRIER()"
        ),
        NO_ACQUIRE,
    ),
    "stream_k_with_no_release": Kernel(stream_k(release="NOTHING()"), NO_RELEASE, ONE_WAVE),
    "stream_k_with_no_acquire": Kernel(stream_k(acquire="LDS_BARRIER()"), NO_ACQUIRE),
    "acquire_of_the_workgroups_scope": Kernel(
        stream_k(acquire='ACQUIRE("workgroup"); BARRIER()'), NO_ACQUIRE
    ),
    "acquire_before_the_poll": Kernel(
        'ACQUIRE("agent");' + stream_k(acquire="BARRIER()"), NO_ACQUIRE
    ),
    "no_barrier_before_the_flag": Kernel(
        stream_k(release='RELEASE("agent")'), "a barrier before the atomic"
    ),
    "no_barrier_after_the_flag": Kernel(stream_k(acquire='ACQUIRE("agent")'), "no barrier follows"),
    "plain_flag": Kernel(
        stream_k(poll="if (THREAD == 0) while (!flags[GROUP - 1 + THREAD]) NOTHING()"),
        f"of flags.*{NO_ORDER}",
    ),
    "past_the_caches_with_no_wait": Kernel(past_the_caches("NOTHING()"), NO_RELEASE, ONE_WAVE),
    "past_the_caches_with_no_barrier": Kernel(
        past_the_caches("WAIT()"), "a barrier before the atomic"
    ),
    "no_barrier": Kernel(in_one_workgroup("WAIT()"), NO_BARRIER),
}
# These are races only for some targets and modes, on which the instructions differ from the right ones.
DEPENDING = {
    "release_of_the_workgroups_scope": Kernel(stream_k(release="BARRIER()"), NO_RELEASE),
    "atomics_of_the_workgroups_scope": Kernel(
        "ATOMIC(fetch_add, WRKGRP, out + THREAD, in[OWN]);", "the scope of an atomic"
    ),
    "flag_of_the_workgroups_scope": Kernel(
        stream_k(signal="if (THREAD == 0) ATOMIC(store_n, WRKGRP, flags + GROUP, 1)"), "of flags"
    ),
    "barrier_with_no_wait": Kernel(
        in_one_workgroup('LDS_BARRIER(); ACQUIRE("workgroup")'), NO_RELEASE
    ),
    "barrier_with_no_invalidation": Kernel(in_one_workgroup("WAIT(); LDS_BARRIER()"), NO_ACQUIRE),
}
KERNELS = RIGHT | WRONG | DEPENDING
RELEASE, ATOMICS, FLAG, WAIT, INVALIDATION = DEPENDING
# For each target with its options, those of DEPENDING that are races.
BUILDS = {
    "gfx803": [],
    "gfx900": [],
    "gfx908": [],
    "gfx90a": [RELEASE],
    "gfx942": [RELEASE, FLAG],
    "gfx942 -mtgsplit": [RELEASE, FLAG, WAIT, INVALIDATION],
    "gfx950": [RELEASE, FLAG],
    "gfx1010": [WAIT, INVALIDATION],
    "gfx1030": [WAIT, INVALIDATION],
    "gfx11-generic": [WAIT, INVALIDATION],
    "gfx11-generic -mcumode": [],
    "gfx12-generic": [ATOMICS, FLAG, WAIT, INVALIDATION],
    "gfx12-generic -mcumode": [ATOMICS, FLAG],
    "gfx1250": [RELEASE, ATOMICS, FLAG, WAIT],
}
QUICK_BUILDS = ("gfx942", "gfx11-generic")


@pytest.fixture(scope="module")
def run(bench):
    """Return a function that runs one of KERNELS, as some build has compiled it."""

    @functools.cache
    def load(build):
        code = bench.compile(source_of(KERNELS), *build.split())
        parsed = code_object.read(code)
        return bench.load(code), NumericsCheck("", "", parsed.kernels, (), parsed.target.lds_bytes)

    def run_kernel(name, build="gfx942", seconds=60, change=None, **sizes):
        device, check = load(build)
        index = [kernel.symbol for kernel in check.kernels].index(name)
        case = case_of(index, KERNELS[name].threads, **sizes)
        return run_case([device], change(case) if change else case, check, seconds)

    return run_kernel


@pytest.mark.parametrize("build", [*QUICK_BUILDS, *long(*sorted(BUILDS.keys() - QUICK_BUILDS))])
def test_exactly_the_broken_kernels_are_races(run, build):
    surprises = {}
    for name, kernel in KERNELS.items():
        outcome = run(name, build)
        if name in WRONG or name in BUILDS[build]:
            is_expected = re.search(f"race in global memory.*{kernel.race}", str(outcome))
        else:
            is_expected = isinstance(outcome, CasePassed)
        if not is_expected:
            surprises[name] = outcome
    assert not surprises, "\n".join(f"{name}: {outcome}" for name, outcome in surprises.items())


def test_each_hierarchy_of_caches_has_a_build():
    assert {chip_of(build.split()[0]).caches for build in BUILDS} == set(Caches)


def test_a_race_names_the_byte_and_both_accesses(run):
    assert re.fullmatch(
        r"wave 0 of workgroup \(1, 0, 0\) of plain_sum, at 0x\w+ `global_load_dword .*`, has a race in "
        r"global memory, at byte 0 of out, with 0x\w+ `global_store_dword .*` of wave 0 of workgroup "
        r"\(0, 0, 0\): nothing orders the two; .*",
        run("plain_sum").cause,
    )


def test_only_its_own_hazard_allows_a_race_in_global_memory(run):
    assert "race in global memory" in run("plain_sum", allow=["race", "unwaited-lds"]).cause
    assert isinstance(run("plain_sum", allow=["global-race"]), CasePassed)
    assert "values are wrong" in run("cleared_by_the_first_workgroup", allow=["global-race"]).cause


def test_the_end_of_a_launch_orders_its_accesses(run):
    def one_launch_for_each_workgroup(case):
        (launch,) = case.launches
        return replace(case, launches=[replace(launch, workgroups=[(x, 0, 0)]) for x in range(4)])

    assert isinstance(run("plain_sum", change=one_launch_for_each_workgroup), CasePassed)


@pytest.mark.parametrize("name", ["split_k_by_swaps", "last_workgroup", "past_the_caches"])
def test_the_records_of_many_workgroups_stay_small(run, monkeypatch, name):
    monkeypatch.setattr(engine, "_RACE_MEMORY", 32 << 20)
    assert isinstance(run(name, groups=300 if name == "past_the_caches" else 2000), CasePassed)


@pytest.mark.parametrize("name", ["stream_k", "counts_its_polls"])
def test_workgroups_that_wait_for_lower_ones_do_not_hang(run, name):
    assert isinstance(run(name, groups=20, seconds=10), CasePassed)


@pytest.mark.parametrize("name", ["all_raise_one_flag_and_poll_it", "lock"])
def test_unmarked_stores_to_one_word_take_linear_time(run, name):
    def seconds_for(groups):
        start = time.process_time()
        assert isinstance(run(name, "gfx11-generic", groups=groups), CasePassed)
        return time.process_time() - start

    seconds_for(1)  # This compiles the kernels.
    assert seconds_for(3200) < 50 * seconds_for(200)


@pytest.mark.parametrize("target", ["gfx942", *long("gfx90a", "gfx12-generic")])
def test_a_volatile_sum_fails(bench, target):
    kernel = Kernel("((volatile GLOBAL i32 *)out)[THREAD] += in[OWN];")
    fault = bench.fault(bench.compile(source_of({"k": kernel}), target), case_of(0))
    assert re.search("values are wrong|race in global memory", fault)


def test_a_non_temporal_load_with_glc_is_no_atomic(bench):
    code = bench.compile(source_of({"k": WRONG["non_temporal_sum"]}), "gfx90a")
    assert NO_ORDER in bench.fault(code, case_of(0))


def test_each_launch_checks_the_deadline_although_it_has_no_branch(bench):
    code = bench.compile("KERNEL k() {}", "gfx942")
    (kernel,) = code_object.read(code).kernels
    launch = PreparedLaunch(kernel, (1, 1, 1), (1, 1, 1), 0, None, [])
    device = bench.load(code)
    for _ in range(2):
        with pytest.raises(DeadlineError):
            device.run([launch], {}, Conditions(deadline=0))


def test_a_case_whose_records_outgrow_the_limit_never_passes(run, monkeypatch):
    monkeypatch.setattr(engine, "_RACE_MEMORY", 1000)
    outcome = run("stream_k")
    assert isinstance(outcome, CannotRun) and "for races in global memory" in outcome.reason
    assert "values are wrong" in run("cleared_by_the_first_workgroup").cause

    def with_no_first_workgroup(case):
        return replace(case, launches=[replace(case.launches[0], workgroups=[(1, 0, 0)])])

    assert "it hangs" in run("stream_k", seconds=0.05, change=with_no_first_workgroup).cause


def test_a_race_is_found_past_4_gib_with_little_memory(bench, monkeypatch):
    monkeypatch.setattr(engine, "_RACE_MEMORY", 1 << 20)
    code = bench.compile("KERNEL k(GLOBAL u8 *out) { out[(1ul << 32) + 5] = GROUP; }", "gfx942")
    (kernel,) = code_object.read(code).kernels
    out = Tensor("out", [0], "u8")
    # A case would fill its buffer, but the pages of this one are never touched.
    buffer = Buffer("out", np.zeros((1 << 32) + 8, np.uint8), is_writable=True)
    launch = PreparedLaunch(kernel, (2, 1, 1), (1, 1, 1), 0, None, [out])
    with pytest.raises(KernelFaultError, match="race in global memory, at byte 4294967301 of out"):
        bench.load(code).run([launch], {out: buffer}, Conditions())
