import pytest

from support.kernels import OP

pytestmark = pytest.mark.slow

OWN_RULE = '\nrule {0}:\n    shell:\n        "echo their {0}"\n'
OWN_AUDIT_IS_LOCAL = """
localrules: audit
include: "own.smk"
onsuccess:
    print("local:", *(r for r in ("lint", "audit") if r in workflow._localrules))
"""
AS_JOBS = "--set-threads check_batch=1"


def logs_of(project):
    return {path.stem for path in max((project / "build/logs/runs").iterdir()).iterdir()}


def test_a_users_own_lint_and_audit_win_wherever_they_are_declared(empty):
    text = (empty / "Snakefile").read_text()
    empty.write("own.smk", OWN_RULE.format("audit"))
    empty.write("Snakefile", OWN_RULE.format("lint") + text + OWN_AUDIT_IS_LOCAL)
    outcome = empty.sh("snakemake lint audit")
    assert sorted(outcome.out.splitlines()) == ["local: audit", "their audit", "their lint"]
    assert "rule lint:" in outcome.err and "rule audit:" in outcome.err


@pytest.mark.long
def test_one_machine_has_one_job_for_each_command_and_the_audit_follows_the_packing(tiny):
    outcome = tiny.sh("snakemake audit lint all --config rebuild=1 seed=7 repeat=2")
    assert "audit: 2 objects and 1 shard passed, 1 rebuilt with seed 7" in outcome.out
    assert "lint: 2 of 2 objects clean" in outcome.out
    assert logs_of(tiny) == {"audit", "lint", "stages"}


@pytest.mark.long
def test_batches_follow_a_regeneration(twice):
    twice.edit(f"{OP}/twice.hip", "2 * x[THREAD]", "x[THREAD] + x[THREAD] + 0.0f")
    command = f"snakemake publish --config ops=twice {AS_JOBS}"
    outcome = twice.sh(command)
    assert "publish: 2 checks in 2 jobs" in outcome.err
    assert "1 object passed lint; 1 object passed numerics" in outcome.out
    assert logs_of(twice) >= {"record", "check_batch-publish-0", "check_batch-publish-1", "publish"}


@pytest.mark.long
def test_a_dry_run_shows_the_batches_and_writes_nothing(tiny):
    before = tiny.tree("build")
    outcome = tiny.sh(f"snakemake lint -n -p --config names=k1 {AS_JOBS}")
    assert "lint: 1 check in 1 job" in outcome.err and "job check_batch" in outcome.text
    assert tiny.tree("build") == before


@pytest.mark.long
@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("audit --config rebuild=0", 2, "rebuild must be all or a number above zero, not '0'"),
        ("regen -n --config rebuild=all", 0, "only for `snakemake audit`"),
    ],
)
def test_a_key_of_the_audit_takes_effect_or_is_reported(tiny, arguments, code, message):
    outcome = tiny.sh(f"snakemake {arguments}", check=False)
    assert outcome.code == code and message in outcome.err
