"""Check that lint follows branches and calls, and says so where it cannot."""

from support.linting import assert_rules, lint, lint_each

LOAD, USE = "global_load_dword v1, v0, s[0:1]", "v_mov_b32 v9, v1"
READ = "read-before-wait"


def address(label, register=10):
    """Return code that puts a numeric label's address into a pair of SGPRs, as compilers do."""
    low, high = f"s{register}", f"s{register + 1}"
    return (
        f"s_getpc_b64 s[{register}:{register + 1}]; 9: s_add_u32 {low}, {low}, {label}-9b;"
        f"s_addc_u32 {high}, {high}, 0"
    )


CALL, RETURN = "s_swappc_b64 s[30:31], s[10:11]", "s_setpc_b64 s[30:31]"


def test_long_jumps_and_calls_are_followed(bench):
    saved = "v_writelane_b32 v40, s30, 0; v_writelane_b32 v40, s31, 1"
    restored = "v_readlane_b32 s30, v40, 0; v_readlane_b32 s31, v40, 1"
    assert_rules(bench, "gfx90a", {
        f"{LOAD}; {address('1f')}; s_setpc_b64 s[10:11]; s_waitcnt 0; 1: {USE}": READ,
        f"{LOAD}; {address('1f')}; {CALL}; s_endpgm; 1: {USE}; {RETURN}": READ,
        f"{address('1f')}; {CALL}; {USE}; s_endpgm; 1: {LOAD}; {RETURN}": READ,
        f"{LOAD}; s_call_b64 s[30:31], 1f; {USE}; s_endpgm; 1: s_waitcnt 0; {RETURN}": "",
        # What is pending at the second call does not come back from the first.
        f"{address('1f')}; {CALL}; {USE}; {LOAD}; {CALL}; s_endpgm; 1: {RETURN}": "",
        # Either of two functions may be called.
        f"{address('1f')}; s_cbranch_scc1 3f; {address('2f')}; 3: {CALL}; {USE}; s_endpgm;"
        f"1: {RETURN}; 2: {LOAD}; {RETURN}": READ,
        # A function saves its return address, and calls itself.
        f"s_call_b64 s[30:31], 1f; s_endpgm; 1: s_cbranch_scc1 2f; {saved}; s_call_b64 s[30:31], 1b;"
        f"{USE}; {restored}; 2: {LOAD}; {RETURN}": READ,
    })  # fmt: skip


def test_nothing_follows_a_call_that_never_returns(bench):
    def calling(last, following):
        return f"s_branch 2f; 1: {last}; 2: s_call_b64 s[30:31], 1b; {following}"

    assert_rules(bench, "gfx1201", {
        calling("s_endpgm", ".long 0"): "",
        calling(RETURN, ".long 0"): "undecodable",
        calling("s_endpgm", "s_nop 0"): "",
        calling(RETURN, "s_nop 0"): "missing-end",
        calling("s_trap 2; s_endpgm", "s_nop 1"): "",
    }, ending="")  # fmt: skip


def test_code_that_cannot_be_followed_is_not_checked(bench):
    expected = {
        "s_setpc_b64 s[0:1]": "indirect-jump",
        f"s_load_dwordx2 s[10:11], s[0:1], 0; s_waitcnt 0; {CALL}": "indirect-jump",
        f"{address('1f')}; s_add_u32 s10, s10, s4; s_setpc_b64 s[10:11]; 1:": "indirect-jump",
        f"{LOAD}; {USE}; .long 0xffffffff": f"{READ} undecodable",
        "s_branch 1f; .long 0xffffffff; 1:": "",
        "ds_gws_barrier v0 gds": "unsupported-instruction",
    }
    assert_rules(bench, "gfx90a", expected)
    kinds = {one.kind for one in lint_each(bench, "gfx90a", ["s_setpc_b64 s[0:1]"])[0]}
    assert kinds == {"lint-not-checked"}


def test_a_wave_must_stay_in_the_code(bench):
    assert_rules(bench, "gfx942", {
        "s_cbranch_scc1 30000; s_endpgm": "branch-target",
        "s_cbranch_scc1 1; v_mov_b32 v0, 0xbf800001; s_endpgm": "branch-target",
        "s_trap 2": "",
        "s_cbranch_scc1 1f; s_endpgm; 1: s_mov_b32 s0, 0": "missing-end",
        "s_mov_b32 s0, 1": "missing-end",
    }, ending="")  # fmt: skip
    assert_rules(bench, "gfx1100", {"s_mov_b32 s0, 1; s_code_end": "missing-end"}, ending="")


def test_compiled_calls_and_preloaded_arguments_are_clean(bench):
    source = """
      __attribute__((noinline)) static int leaf(GLOBAL int *p, int n) { return p[n] * 3; }
      __attribute__((noinline)) static int tree(GLOBAL int *p, int n) {
        return n < 2 ? leaf(p, n) : tree(p, n - 1) * tree(p, n - 2) + p[n];
      }
      KERNEL k(GLOBAL int *p, int n) { for (int i = 0; i < n; i++) p[i] = tree(p, p[THREAD]); }"""
    preloading = ("-mllvm", "-amdgpu-kernarg-preload-count=4")
    for target, options in (("gfx942", preloading), ("gfx90a", ("-O0",)), ("gfx1201", ())):
        assert lint(bench.compile(source, target, *options)) == []
