import re

import pytest

from support import counts
from support.tiny import add_builder

pytestmark = pytest.mark.slow


TELLS_OF_TIMERS = """
import threading


@threading._register_atexit
def tell():
    timers = [each for each in threading.enumerate() if isinstance(each, threading.Timer)]
    print("waiting for", sum(not each.finished.is_set() for each in timers))
"""
OWN_RULES = """
rule sizes:
    input:
        "rocke/k/gfx942.dvc",
    output:
        "sizes.txt",
    run:
        import os

        size = os.path.getsize("rocke/k/gfx942/k7.hsaco")
        open(output[0], "w").write(f"{config['team']} {config['opts']} {size > 0}")
"""


@pytest.mark.long
def test_a_user_adds_rules_a_configfile_and_a_handler(tiny):
    tiny.write("team.yaml", "team: ours\nopts: plain\n")
    ahead = 'configfile: "team.yaml"\n\nonstart:\n    logger.info("their handler")\n\n'
    tiny.write("Snakefile", ahead + (tiny / "Snakefile").read_text() + OWN_RULES)
    tiny.append("rocke/k/op.yaml", "  - {n: 7}\n")
    outcome = tiny.sh("snakemake sizes --config opts=fast colour=red")
    assert (tiny / "sizes.txt").read_text() == "ours fast True"
    assert "their handler" in outcome.err and "rule sizes:" in outcome.err
    assert "no key 'colour'" in outcome.err and "opts" not in outcome.err
    assert counts(tiny.last_regeneration) == (1, 0, 2)


def logs_of(project):
    (run,) = (project / "build/logs/runs").iterdir()
    return {path.stem: path.read_text() for path in run.iterdir()}


def test_a_few_objects_are_one_job_and_each_job_keeps_a_log(pristine):
    logs = logs_of(pristine)
    assert logs.keys() == {"record", "stages"}
    assert logs["record"].count("] compiled ") == 4 and "regen: 4 compiled" in logs["record"]
    assert "check-shards: 6 kernels" in logs["stages"]


@pytest.mark.long
def test_a_wish_about_single_jobs_gets_a_job_for_each_step(empty, toolchain):
    add_builder(empty, "rocke/k", rows=range(4))
    empty.sh("snakemake regen --set-resources compile:mem_mb=100 --cores 4 --jobs 1")
    logs = logs_of(empty)
    assert logs.keys() >= {"validate", "compile-0", "record"} and "] compiled " in logs["compile-0"]
    assert "compile-1" not in logs  # `--jobs` limits the workers, as `--cores` does
    assert counts(empty.last_regeneration) == (4, 0, 0)


def test_no_timer_of_snakemakes_holds_up_the_end(empty):
    empty.append("Snakefile", TELLS_OF_TIMERS)
    assert empty.sh("snakemake").out.splitlines()[-1] == "waiting for 0"


def test_lint_asks_only_for_conda_and_is_told_why_not(empty):
    outcome = empty.sh("snakemake --lint", check=False)
    asked = set(re.findall(r"(?m)^ +\* (.*):$", outcome.err))
    assert asked == {"Specify a conda environment or container for each rule."}
    assert "no conda environment, on purpose" in outcome.err


def test_cores_reach_numerics_and_any_krepro_that_a_rule_runs(empty):
    empty.append("Snakefile", '\nrule own:\n    shell:\n        "echo jobs=$KREPRO_JOBS"\n')
    outcome = empty.sh("snakemake own numerics --cores 3 -p -k", check=False)
    assert "numerics --jobs 3" in outcome.err and "jobs=3" in outcome.out


def add_rule(project, name, source, output, command):
    project.append(
        "Snakefile",
        f'\nrule {name}:\n    input: {source}\n    output: "{output}"\n    shell: "{command}"\n',
    )


@pytest.mark.long
def test_a_rule_that_needs_all_folders_runs_again_when_one_has_changed(tiny):
    add_rule(
        tiny, "sums", "pipeline.regenerated", "sums", "sha256sum rocke/k/gfx942/*.hsaco > sums"
    )
    tiny.sh("snakemake sums")
    tiny.write("rocke/k/factor.py", "VALUE = 2\n")
    tiny.regenerate()
    tiny.sh("snakemake sums && sha256sum --check sums")


@pytest.mark.long
def test_a_pointer_is_known_through_a_link_is_never_deleted_and_is_refused_once_orphaned(frozen):
    (frozen / "alias").symlink_to("rocke/add")
    add_rule(frozen, "copy", '"alias/gfx942.dvc"', "copy", "cp {input} copy")
    frozen.append("rocke/add/kernel.py", "# a remark\n")
    assert "kernel.py: changed" in frozen.sh("snakemake -n copy").err
    frozen.sh("snakemake copy --delete-all-output")
    assert (frozen / "rocke/add/gfx942.dvc").exists()
    frozen.edit("rocke/add/op.yaml", "gfx942, ", "")
    assert "no op declares it" in frozen.sh("snakemake copy", check=False).err


def test_a_source_that_a_rule_writes_in_the_same_run_does_not_pass_for_compiled(tiny):
    add_rule(tiny, "tune", "[]", "rocke/k/factor.py", "echo VALUE = 2 > {output}")
    outcome = tiny.sh("snakemake regen tune -R tune", check=False)
    assert outcome.code == 1 and "factor.py: changed" in outcome.err
