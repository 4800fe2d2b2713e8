"""The plan, the batches and the verdict, run in this process in the order of Snakemake's jobs."""

import shutil

import pytest

from krepro.audit.scope import Sample
from krepro.cluster.batches import outcomes_file, save_batches
from krepro.cluster.plan import Request, plan_batches
from krepro.model.filters import EVERYTHING, Filters
from krepro.regen.run_folder import Run, new_run_name
from support import REMOTE, Project
from support.kernels import add_pair
from support.tiny import UNSTABLE, add_builder

PAIR = "external/pair"
GOOD, FAULTY = (f"{PAIR}/gfx942/faulty{number}.hsaco" for number in (0, 1))
ONLY_GOOD = Filters(names=("faulty0",))


@pytest.fixture(scope="module")
def _pair(tmp_path_factory, toolchain):
    project = Project.create(tmp_path_factory.mktemp("pair") / "project")
    add_pair(project, padding=200_000)
    project.regenerate()
    project.commit()
    return project


@pytest.fixture
def pair(_pair, tmp_path):
    return _pair.copy(tmp_path / "pair")


class Jobs:
    def __init__(self, project, command, filters=EVERYTHING, sample=None, **options):
        self.project, self.command, self.name = project, command, new_run_name()
        self.run = Run(project.root, self.name)
        self.run.begin()
        with project.entered():
            request = Request(command, filters, sample)
            options.setdefault("spreads_little_work", True)
            self.batches = plan_batches(project.workspace, request, 8, **options)
        save_batches(self.run, command, self.batches)

    def check(self):
        """Run each batch as on a node, which has a cache of its own."""
        cache = self.project.cache
        self.project.cache = cache.with_name("cache-of-a-node")
        for number in range(len(self.batches)):
            job = self.project.krepro("job", "check_batch", self.name, self.command, number)
            assert (job.code, job.text) == (0, "")
        self.project.cache = cache
        return self

    def outcomes(self, number=0):
        return self.run.folder / outcomes_file(self.command, number)

    def verdict(self, *flags):
        return self.project.krepro("job", "verdict", self.name, self.command, *flags)


@pytest.mark.parametrize("command", ["lint", "numerics"])
def test_the_verdict_is_the_plain_commands_and_checks_nothing_again(pair, command, monkeypatch):
    jobs = Jobs(pair, command).check()
    with monkeypatch.context() as patch:
        patch.delattr(type(jobs.batches[0].check), "run")
        spread = jobs.verdict("--json")
    assert {path for _, path in spread.findings} == {FAULTY}
    assert Jobs(pair, command, ONLY_GOOD).batches == []  # the node's pass is now cached here
    shutil.rmtree(pair.cache)
    assert spread == pair.krepro(command, "--json")


def test_each_round_of_rebuilds_has_its_own_batches_and_a_difference_is_reported_once(tiny):
    add_builder(tiny, "rocke/unstable", f"return {UNSTABLE}")
    tiny.regenerate()
    jobs = Jobs(tiny, "audit", Filters(ops=("unstable",)), Sample(None, rounds=2)).check()
    assert len({batch.check.name for batch in jobs.batches}) == 2
    findings = jobs.verdict("--ops=unstable", "--rebuild=all", "--repeat=2", "--json").json[
        "findings"
    ]
    assert [finding["code"] for finding in findings] == ["rebuild-differs"]


def test_a_lost_rebuild_is_not_checked(tiny):
    outcome = Jobs(tiny, "audit", sample=Sample(1, seed=3)).verdict(
        "--rebuild=1", "--seed=3", "--json"
    )
    (rebuilt,) = outcome.json["rebuilt"]
    assert outcome.code == 1 and outcome.findings == {("batch-not-checked", f"{rebuilt}.hsaco")}


@pytest.mark.parametrize("content", [None, b"", b"\0" * 100, "half"])
def test_a_missing_or_torn_batch_is_not_checked_and_no_op_can_accept_that(pair, content):
    pair.append(f"{PAIR}/op.yaml", "accept_lint: [{rule: lint-not-checked, reason: reviewed}]\n")
    jobs = Jobs(pair, "lint", ONLY_GOOD).check()
    whole = jobs.outcomes().read_bytes()
    jobs.outcomes().unlink()
    if content is not None:
        jobs.outcomes().write_bytes(whole[: len(whole) // 2] if content == "half" else content)
    outcome = jobs.verdict("--names=faulty0", "--json")
    assert outcome.code == 1 and outcome.findings == {("batch-not-checked", GOOD)}
    assert (outcome.json["clean"], outcome.json["not_checked"]) == (0, 1)


def test_a_pass_of_other_bytes_is_not_checked(pair):
    jobs = Jobs(pair, "lint", ONLY_GOOD).check()
    pair.edit(f"{PAIR}/twice.hip", "if (FAULTY)", "if (true)")
    pair.regenerate()
    outcome = jobs.verdict("--names=faulty0")
    assert outcome.code == 1 and "checked other bytes" in outcome.out


def test_a_pass_against_an_earlier_reference_is_not_checked(pair):
    jobs = Jobs(pair, "numerics", ONLY_GOOD).check()
    pair.edit(f"{PAIR}/reference.py", "2 * x", "3 * x")
    outcome = jobs.verdict("--names=faulty0")
    assert outcome.code == 1 and "read a file that has changed" in outcome.out


def test_an_object_in_no_batch_is_checked_by_the_verdict(pair):
    assert Jobs(pair, "lint", ONLY_GOOD).check().verdict("--json").findings == {
        ("lint-wait", FAULTY)
    }


def test_a_job_that_runs_twice_counts_once(pair):
    jobs = Jobs(pair, "lint").check().check()
    assert jobs.run.finished_objects("lint").measure(2, 1e9).done == 2
    outcome = jobs.verdict("--json").json
    assert (outcome["objects"], len(outcome["findings"])) == (2, 1)


def test_a_nodes_error_is_the_verdicts_and_does_not_fail_the_job(tiny, tmp_path):
    jobs = Jobs(tiny, "audit", sample=Sample(None))
    tiny.env["KREPRO_TOOLCHAIN_DIR"] = str(tmp_path / "no-toolchain")
    plain = tiny.krepro("audit", "--rebuild=all")
    jobs.check()
    del tiny.env["KREPRO_TOOLCHAIN_DIR"]
    assert jobs.verdict("--rebuild=all") == plain and plain.code == 2


@pytest.mark.long
def test_publish_uploads_only_once_every_batch_has_passed(pair):
    pair.edit(f"{PAIR}/op.yaml", "[0, 1]", "[0]")
    pair.regenerate()
    jobs = Jobs(pair, "publish").check()
    assert [batch.check.name for batch in jobs.batches] == ["numerics", "lint"]
    for number in (1, 0):
        jobs.outcomes(number).rename(pair / "build/aside")
        assert "batch-not-checked" in jobs.verdict("--json").codes
        assert not (pair / REMOTE / "files").exists()
        (pair / "build/aside").rename(jobs.outcomes(number))
    assert "1 object passed lint; 1 object passed numerics" in jobs.verdict().out


@pytest.mark.parametrize("fault", ["remote", "stale"])
def test_publish_gets_no_batch_if_the_upload_cannot_follow(pair, fault):
    if fault == "remote":
        pair.write(".dvc/config.local", "['remote \"ingestor\"']\nurl = ../store\n")
    else:
        pair.edit(f"{PAIR}/op.yaml", "[0, 1]", "[0, 1, 2]")
    jobs = Jobs(pair, "publish")
    assert jobs.batches == []
    assert jobs.verdict("--json").codes == {"remote-inside" if fault == "remote" else "stale-row"}


def test_little_work_gets_no_job_and_much_work_gets_several(pair):
    def count(command, sample=None):
        return len(Jobs(pair, command, sample=sample, spreads_little_work=False).batches)

    assert (count("lint"), count("audit", Sample(1)), count("audit", Sample(None))) == (0, 0, 2)
