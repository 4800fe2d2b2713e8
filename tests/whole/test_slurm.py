import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from support import CHECKOUT, counts
from support.kernels import add_pair

KINDS = ("compile", "lint", "numerics", "audit")
NODES = 6  # so that the two jobs of each of the three checks start together

# Each rule's shell reads this. A job waits until another of its kind has started, which must then be
# on another node. The first job of numerics does its work, and then hangs until its node is killed.
WATCH_JOBS = """
krepro() {
    case $4 in compile) kind=compile ;; check_batch) kind=$8 ;; *) command krepro "$@"; return ;; esac
    hostname >>"$NOTES/$kind"
    until [ "$(wc -l <"$NOTES/$kind")" -gt 1 ]; do sleep 0.1; done
    command krepro "$@" || return
    if [ "$kind" = numerics ] && mkdir "$NOTES/doomed"; then
        touch "$NOTES/doomed/$(hostname)"
        sleep infinity
    fi
}
"""
# The plugin waits ten seconds longer after each poll in which no job has ended.
POLL_EACH_SECOND = """
from snakemake_executor_plugin_slurm import Executor

Executor.next_seconds_between_status_checks = property(lambda _: 1, lambda *_: None)
"""


class Slurm:
    """A real Slurm in private namespaces, whose nodes do not share the folder `cache`."""

    def __init__(self, state, cache):
        self._state = state
        script = [CHECKOUT / "tests/support/slurm.sh", state, str(NODES), cache]
        self.process = subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", *script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.enter = f"nsenter --target {self.process.pid} --net --uts --mount --wd=."

    def kill(self, node):
        """End a node's slurmd and all its jobs at once, as a loss of power would."""
        os.kill(int((self._state / f"{node}.pid").read_text()), signal.SIGKILL)
        # The controller would do this itself, once the node has been silent for five minutes.
        command = f"scontrol update NodeName={node} State=DOWN Reason=killed"
        subprocess.run(f"{self.enter} {command}", shell=True, check=True)


@pytest.fixture
def slurm(program, tmp_path):
    program("slurmctld")
    if subprocess.run("unshare --net --uts --mount --pid --fork true", shell=True).returncode:
        pytest.skip("needs the right to make namespaces")
    cluster = Slurm(tmp_path / "slurm", tmp_path / "clone-cache")
    with cluster.process:
        assert cluster.process.stdout.readline() == "ready\n"
        yield cluster


@pytest.mark.long
def test_a_cluster_that_loses_a_node_gives_the_bytes_and_verdicts_of_one_machine(
    empty, toolchain, slurm, tmp_path
):
    add_pair(empty, padding=4_200_000)
    shutil.copytree(CHECKOUT / "profiles/slurm", empty / "profiles/slurm")
    empty.append("Snakefile", POLL_EACH_SECOND)
    empty.regenerate()
    empty.commit()
    clone = empty.clone(tmp_path / "clone")
    notes = tmp_path / "notes"
    notes.mkdir()
    (notes / "watch.sh").write_text(WATCH_JOBS)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(
            clone.sh,
            f"{slurm.enter} timeout -k 5 390 snakemake lint numerics audit --keep-going "
            "--profile profiles/slurm --slurm-no-account",
            check=False,
            BASH_ENV=str(notes / "watch.sh"),
            NOTES=str(notes),
        )
        while not (doomed := list(notes.glob("doomed/*"))):
            assert not running.done(), running.result().text
            time.sleep(0.1)
        slurm.kill(doomed[0].name)
        outcome = running.result()

    nodes = {kind: (notes / kind).read_text().split() for kind in KINDS}
    assert all(len(set(names)) > 1 for names in nodes.values()), nodes
    # Only the lost job ran again, and no job that found a fault.
    assert {kind: len(names) for kind, names in nodes.items()} == {
        "compile": 2, "lint": 2, "numerics": 3, "audit": 2,
    }  # fmt: skip
    assert counts(clone.last_regeneration) == (2, 0, 0) and clone.dirty() == ""
    assert clone.tree("external/pair/gfx942") == empty.tree("external/pair/gfx942")

    plain = [empty.krepro(*words.split()) for words in ("lint", "numerics", "audit --rebuild all")]
    assert [one.code for one in plain] == [1, 1, 0] and outcome.code == 1
    assert "error[lint-wait] external/pair/gfx942/faulty1" in plain[0].out
    assert "error[numerics-failed] external/pair/gfx942/faulty1" in plain[1].out
    assert sorted(outcome.out.splitlines()) == sorted(
        "".join(one.out for one in plain).splitlines()
    )
    (retried,) = clone.root.glob("build/logs/runs/*/numerics.log")
    assert retried.read_text().count("/2] ") == 2
    # The nodes' caches are their own, and yet this machine now has their results.
    assert clone.krepro("lint", "--json").json["cached"] == 2
    assert clone.krepro("numerics", "--json").json["cached"] == 1


def test_the_profile_leaves_the_plugins_guard_against_vanishing_jobs_alone():
    profile = yaml.safe_load((CHECKOUT / "profiles/slurm/config.yaml").read_text())
    assert 3 * profile.get("slurm-init-seconds-before-status-checks", 40) >= 120
