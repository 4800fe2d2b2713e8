import pytest

pytestmark = pytest.mark.slow


def test_a_failed_compile_ends_with_the_summary(tiny):
    tiny.write("rocke/k/factor.py", "VALUE = 1 / 0\n")
    outcome = tiny.sh("snakemake", check=False)
    assert outcome.code == 1 and "RuleException" not in outcome.text
    assert outcome.err.splitlines()[-1].startswith("regen: 2 FAILED")


def test_a_failed_stage_ends_with_its_verdict(tiny):
    tiny.edit("params.yaml", "zstd: ", "zstd: 9")
    outcome = tiny.sh("snakemake", check=False)
    assert outcome.code == 1 and "pack.zstd" in outcome.text
    assert outcome.err.splitlines()[-1].startswith("stages: FAILED")


@pytest.mark.parametrize("rule", ["own", "numerics"])
def test_a_users_rule_and_a_job_that_was_killed_keep_snakemakes_account(empty, rule):
    empty.append("Snakefile", '\nrule own:\n    shell:\n        "exit 1"\n')
    empty.write("kill.sh", "krepro() { kill -KILL $$; }\n")
    outcome = empty.sh(f"snakemake {rule}", check=False, BASH_ENV=str(empty / "kill.sh"))
    assert outcome.code == 1 and f"Error in rule {rule}" in outcome.err
