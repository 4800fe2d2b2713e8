"""Kernels whose waves share global memory, correctly or with one part of the synchronisation broken.

Each kernel gives `out[t]` the sum of `in[g][t]` over the workgroups g, for each of its threads t.
"""

from typing import NamedTuple

import numpy as np

from krepro.authoring.numerics import Case, Expect, Launch, Tensor

PRELUDE = """
#define GROUPS __builtin_amdgcn_grid_size_x() / THREADS
#define THREADS __builtin_amdgcn_workgroup_size_x()
#define OWN (GROUP * THREADS + THREAD)
#define RELEASE(scope) __builtin_amdgcn_fence(__ATOMIC_RELEASE, scope)
#define ACQUIRE(scope) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, scope)
#define ATOMIC(what, scope, ...) __scoped_atomic_##what(__VA_ARGS__, __ATOMIC_RELAXED, __MEMORY_SCOPE_##scope)
#define SWAP(address, old, new) __scoped_atomic_compare_exchange_n(address, &(i32){old}, new, false, \\
  __ATOMIC_RELAXED, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)
#define WAIT() __asm__ volatile(WAIT_FOR_STORES ::: "memory")
#define NOTHING() __asm__ volatile("" ::: "memory")
#define LDS_BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local"), \\
  __builtin_amdgcn_s_barrier(), __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local"))
#if defined(__GFX12__)
#define WAIT_FOR_STORES "s_wait_storecnt 0"
#elif defined(__GFX10__) || defined(__GFX11__)
#define WAIT_FOR_STORES "s_waitcnt_vscnt null, 0"
#else
#define WAIT_FOR_STORES "s_waitcnt vmcnt(0)"
#endif
"""
_PARAMETERS = "GLOBAL const i32 *in, GLOBAL i32 *out, GLOBAL i32 *partials, GLOBAL i32 *flags"


class Kernel(NamedTuple):
    """The body of a kernel, and a pattern for the race that it must be reported for, if any."""

    body: str
    race: str | None = None
    threads: int = 128


def last_workgroup(
    release='RELEASE("agent"); BARRIER()',
    ticket="ATOMIC(fetch_add, DEVICE, flags, 1)",
    acquire='BARRIER(); ACQUIRE("agent")',
    store="partials[OWN] = in[OWN]",
    load="partials[g * THREADS + THREAD]",
):
    """Return a split-K in which the workgroup that draws the last ticket adds up the partial sums."""
    return f"""
    LDS i32 is_last;
    {store};
    {release};
    if (THREAD == 0) is_last = {ticket} == GROUPS - 1;
    {acquire};
    if (!is_last) return;
    i32 sum = 0;
    for (u32 g = 0; g < GROUPS; g++) sum += {load};
    out[THREAD] = sum;
    if (THREAD == 0) *flags = 0;"""


def stream_k(
    store="partials[OWN] = sum",
    release='BARRIER(); RELEASE("agent")',
    signal="if (THREAD == 0) ATOMIC(store_n, DEVICE, flags + GROUP, 1)",
    poll="if (THREAD == 0) while (!ATOMIC(load_n, DEVICE, flags + GROUP - 1))",
    acquire='ACQUIRE("agent"); BARRIER()',
    load="partials[OWN - THREADS]",
):
    """Return a stream-K in which each workgroup hands its running sum to the next, through a flag."""
    return f"""
    i32 sum = in[OWN];
    if (GROUP) {{
      {poll};
      {acquire};
      sum += {load};
    }}
    if (GROUP == GROUPS - 1) {{ out[THREAD] = sum; return; }}
    {store};
    {release};
    {signal};"""


def past_the_caches(release="WAIT(); LDS_BARRIER()"):
    """Return a stream-K as Triton's are, with write-through stores and loads that skip the caches."""
    return stream_k(
        store="ATOMIC(store_n, SYSTEM, partials + OWN, sum)",
        release=release,
        acquire="LDS_BARRIER()",
        load="ATOMIC(load_n, SYSTEM, partials + OWN - THREADS)",
    )


def work_queue(statements):
    """Return a persistent kernel, whose workgroups draw each `tile` from a counter and run statements."""
    return f"""
    LDS u32 drawn;
    for (;;) {{
      BARRIER();
      if (THREAD == 0) drawn = ATOMIC(fetch_add, DEVICE, flags, 1);
      BARRIER();
      u32 tile = drawn, own = tile * THREADS + THREAD;
      if (tile >= GROUPS) return;
      {statements};
    }}"""


def locked(lock="while (ATOMIC(exchange_n, DEVICE, flags, 1))"):
    """Return a kernel in which each workgroup adds to the sum while it holds a lock."""
    return f"""
    if (THREAD == 0) {{ {lock}; }}
    ACQUIRE("agent"); BARRIER();
    out[THREAD] += in[OWN];
    BARRIER(); RELEASE("agent");
    if (THREAD == 0) ATOMIC(store_n, DEVICE, flags, 0);"""


def in_one_workgroup(between):
    """Return a kernel in which the waves of each workgroup exchange values through global memory."""
    return f"""
    partials[OWN ^ 64] = in[OWN ^ 64];
    {between};
    ATOMIC(fetch_add, DEVICE, out + THREAD, partials[OWN]);"""


def with_the_sum(statements):
    """Return a kernel that runs some statements besides a correct sum by atomics."""
    return f"{statements}; ATOMIC(fetch_add, DEVICE, out + THREAD, in[OWN]);"


def source_of(kernels):
    """Return the source of one object that has all of the kernels, which are given by name."""
    definitions = [f"KERNEL {name}({_PARAMETERS}) {{ {k.body} }}" for name, k in kernels.items()]
    return PRELUDE + "\n".join(definitions)


def case_of(index, threads=128, groups=4, allow=()):
    """Return the case for kernel number `index` of an object."""
    values = Tensor("in", 1 + np.arange(groups * threads).reshape(groups, threads) % 1009, "i32")
    out = Tensor("out", np.zeros(threads), "i32")
    partials = Tensor("partials", np.zeros(groups * threads), "i32")
    flags = Tensor("flags", np.zeros(groups * threads), "i32")
    arguments = [values, out, partials, flags]
    launch = Launch((groups, 1, 1), arguments, kernel=index, block=(threads, 1, 1))
    expect = Expect(out, values[...].sum(axis=0))
    return Case("", [launch], [expect], scratch=[partials, flags], allow=allow)
