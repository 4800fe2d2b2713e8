"""Tests of tuning, on a double of HIP that derives each object's time from its digest."""

import json
import shutil

import pytest

from krepro.model.folder import Folder
from support import CHECKOUT, CONV, SHARDS, Project
from support.hip_double import plug_in
from support.hip_double.double import microseconds_of

OP = "flydsl/knobs"
TUNING = f"{OP}/gfx942.tuning.json"


@pytest.fixture(scope="module")
def _knobs(tmp_path_factory, toolchain):
    """Return a project with two requests, for `n` of 300 and 512, that have two candidates each."""
    project = Project.create(tmp_path_factory.mktemp("knobs") / "project")
    project.add_op(OP)
    project.regenerate()
    project.commit()
    return project


@pytest.fixture
def knobs(_knobs, tmp_path):
    return _knobs.copy(tmp_path / "project")


def objects_of(project, op=OP, target="gfx942"):
    return project.workspace.lock(Folder(op, target)).objects


def priorities(project, arch="gfx942"):
    """Pack the shards in a new process, and return the priority of each shipped object by name."""
    project.sh("krepro pack && krepro check-shards")
    (pack,) = (project / SHARDS / arch).rglob("*.kdp.json")
    descriptors = json.loads(pack.read_text())["kernelDescriptors"]
    return {descriptor["name"]: descriptor["priority"] for descriptor in descriptors}


def tune(project, *flags):
    return project.sh(f"krepro tune --json {' '.join(flags)}", check=False)


def write_times(project, **times):
    """Write times.csv as a spreadsheet program would: with a BOM, semicolons and CRLF."""
    objects = objects_of(project)
    rows = [f"{name};{objects[name].sha256};MI300X;{time}" for name, time in times.items()]
    project.write("times.csv", "\ufeffname;sha256;device;microseconds\r\n" + "\r\n".join(rows))


@pytest.mark.long
def test_only_what_has_changed_is_measured_again(knobs, bench):
    loaded = plug_in(knobs, bench, "gfx942")
    assert tune(knobs).json["measured"] == 4
    recorded = json.loads((knobs / TUNING).read_text())
    assert recorded["device"] == "Double (gfx942)"
    for name, built in objects_of(knobs).items():
        timing = recorded["timings"][name]
        assert timing["sha256"] == built.sha256
        assert timing["microseconds"] == microseconds_of(built.sha256)

    knobs.edit(f"{OP}/kernel.py", "if index < n:", "if index < n + 8 * (n == 512):")
    assert tune(knobs).codes == {"stale-source"}
    knobs.regenerate()
    for check in ("status", "gate", "pack", "audit"):
        assert ("tuning-stale", TUNING) in knobs.krepro(check, "--json").findings
    loaded.write_text("")
    second = tune(knobs).json
    assert (second["measured"], second["reused"]) == (2, 2)
    assert len(set(loaded.read_text().split())) == 2 and knobs.krepro("status").code == 0

    plug_in(knobs, bench, "gfx942", name="Another")
    assert tune(knobs).json["measured"] == 4

    before = (knobs / TUNING).read_text()
    write_times(knobs, n300_t64=5)
    assert "add --again" in knobs.krepro("tune", "--from", "times.csv").err
    assert (knobs / TUNING).read_text() == before
    knobs.edit(f"{OP}/reference.py", "range(spec.n)", "-7")
    assert knobs.krepro("status", "--json").codes == {"not-tuned"}
    assert tune(knobs).code == 1 and json.loads((knobs / TUNING).read_text())["winners"] == []


@pytest.mark.long
def test_a_candidate_with_wrong_results_is_not_packed(knobs, bench):
    plug_in(knobs, bench, "gfx942")
    knobs.edit(f"{OP}/kernel.py", "if index < n:", "if index < n - (n + threads == 364):")
    knobs.regenerate()
    result = tune(knobs)
    assert result.findings == {("numerics-failed", f"{OP}/gfx942/n300_t64.hsaco")}
    assert [name.split("/")[-1][:4] for name in result.json["winners"]] == ["n512"]
    assert knobs.krepro("pack", "--json").findings == {("numerics-failed", TUNING)}


@pytest.mark.long
def test_a_candidate_that_is_not_covered_is_not_timed_and_its_request_has_no_winner(knobs, bench):
    plug_in(knobs, bench, "gfx942")
    knobs.edit(f"{OP}/reference.py", "Launch, Tensor", "Launch, NotCovered, Tensor")
    leaves_out = "    if spec.n == 300:\n        raise NotCovered('ragged')\n    for name"
    knobs.edit(f"{OP}/reference.py", "    for name", leaves_out)
    result = tune(knobs)
    assert (result.code, result.codes, result.json["measured"]) == (0, {"numerics-not-covered"}, 2)
    assert [name.split("/")[-1][:4] for name in result.json["winners"]] == ["n512"]


@pytest.mark.long
def test_winners_outrank_their_rivals_or_ship_alone_and_the_shard_can_be_rebuilt(knobs, tmp_path):
    write_times(knobs, n300_t64=5, n300_t128=4.5, n512_t64=1)
    assert knobs.krepro("tune", "--from", "times.csv", "--json").json["winners"] == [
        f"{OP}/gfx942/n300_t128"
    ]
    assert priorities(knobs) == {"n300_t64": 9, "n300_t128": 10, "n512_t64": 10, "n512_t128": 10}

    knobs.edit(f"{OP}/op.yaml", "ship: all", "ship: winners")
    assert priorities(knobs).keys() == {"n300_t128", "n512_t64", "n512_t128"}
    write_times(knobs, n512_t128=2)
    assert knobs.krepro("tune", "--from", "times.csv", "--json").json["reused"] == 3
    assert priorities(knobs).keys() == {"n300_t128", "n512_t64"}
    knobs.commit("Tune")
    assert "the winners of gfx942" in knobs.krepro("diff", "HEAD~").out
    shard = shutil.copytree(knobs / SHARDS / "gfx942", tmp_path / "gfx942")
    assert knobs.krepro("trace", "n300_t64", "--json").only_object["shards"] == []
    before = (knobs / TUNING).read_text()
    write_times(knobs, n512_t128=0.5)
    knobs.krepro("tune", "--from", "times.csv")
    knobs.commit("Tune again")
    for path in (shard, *shard.glob("kpack/*")):
        assert knobs.krepro("rebuild", path).code == 0
    knobs.write(TUNING, before)

    knobs.edit(TUNING, '"microseconds": 5.0', '"microseconds": 1.0')
    assert knobs.krepro("gate", "--json").codes == {"tuning-stale"}
    knobs.edit(TUNING, '"version": 1', '"version": 3')
    assert "newer than this krepro reads" in knobs.krepro("gate").err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (";5", ";nan", "times.csv:2: 'nan' is not a valid time"),
        (";5", ";0", "is not a valid time"),
        (";5", ";fast", "is not a valid time"),
        ("n300_t64", "n300_t46", "did you mean 'n300_t64'"),
        ("MI300X;5", "MI325X;5", "keep one device"),
        ("sha256", "digest", "sha256"),
        ("n300_t64;", "n300_t64;0", "not the current digest of n300_t64"),
    ],
)
def test_a_bad_table_records_nothing(knobs, old, new, message):
    write_times(knobs, n300_t64=5, n300_t128=4)
    knobs.edit("times.csv", old, new)
    outcome = knobs.krepro("tune", "--from", "times.csv")
    assert outcome.code and message in outcome.text and not (knobs / TUNING).exists()


def test_an_op_with_no_choice_has_nothing_to_tune(tiny):
    tiny.write("times.csv", "name,sha256,device,microseconds\nk1,0,MI300X,1\n")
    assert tiny.krepro("tune", "--from", "times.csv", "--json").codes == {"nothing-to-check"}


@pytest.mark.long
def test_real_convolutions_are_tuned_recorded_and_reused(empty, bench):
    """The double runs only one workgroup of each launch, so the reference samples only that one."""
    empty.add_op(CONV, CHECKOUT / CONV)
    lines = (CHECKOUT / CONV / "requests.csv").read_text().splitlines(keepends=True)
    header, *requests = (line for line in lines if not line.startswith("#"))
    empty.write(f"{CONV}/requests.csv", "".join([header, *requests[:8]]))
    empty.edit(f"{CONV}/reference.py", "sample(spec, random)", "[(0, 0, 0)]")
    empty.regenerate()
    loaded = plug_in(empty, bench, "gfx950", workgroups=1)
    first = tune(empty).json
    assert (first["requests"], len(first["winners"]), first["measured"]) == (8, 8, 16)

    loaded.write_text("")
    second = tune(empty).json
    assert (second["winners"], second["measured"], loaded.read_text()) == (first["winners"], 0, "")
    shipped = priorities(empty, "gfx950")
    times = {
        name: microseconds_of(built.sha256)
        for name, built in objects_of(empty, CONV, "gfx950").items()
    }
    winners = [name.split("/")[-1] for name in first["winners"]]
    for winner in winners:
        stem, tile = winner.split("_tk")
        rival = f"{stem}_tk{192 - int(tile)}"
        assert times[winner] <= times[rival] and shipped[winner] == 100 > shipped[rival]
    assert {name.split("_tk")[1] for name in winners} == {"64", "128"}
    empty.append(f"{CONV}/op.yaml", "ship: winners\n")
    assert sorted(priorities(empty, "gfx950")) == winners
