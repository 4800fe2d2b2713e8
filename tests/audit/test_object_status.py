"""Each object's status, as the JSON data in the report's page gives it."""

import json
import re

from krepro.audit import object_status
from support.counting import count_calls

K1, K5 = "rocke/k/gfx942/k1.hsaco", "rocke/k/gfx942/k5.hsaco"
TWICE = "external/twice/gfx942/twice.hsaco"


def data_of(project, *flags, code):
    outcome = project.krepro("report", "--json", *flags)
    assert (outcome.code, outcome.json["ok"]) == (code, code == 0)
    text = (project / "build/report.html").read_text()
    return json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])


def column(data, key):
    return {entry["file"]: entry[key] for entry in data["objects"]}


def test_a_stale_or_damaged_object_is_marked_and_no_other(twice):
    twice.flip(K1)
    twice.append("external/twice/twice.hip", "// edited\n")
    assert column(data_of(twice, code=1), "integrity") == {
        K1: "damaged",
        K5: "verified",
        TWICE: "stale",
    }


def test_with_no_data_no_object_counts_as_checked(twice, tmp_path):
    clone = twice.clone(tmp_path / "clone")
    for flags, code in ((["--no-data"], 0), ([], 1)):
        data = data_of(clone, *flags, code=code)
        assert data["verdict"]["details"]["Checked"].startswith("0 objects and 0 shards")
        assert set(column(data, "integrity").values()) == {"not read"}


def test_each_object_has_its_last_result_of_numerics_and_a_failure_fails_the_report(twice):
    def result(code):
        numerics = column(data_of(twice, code=code), "numerics")
        assert numerics[K1] == "no reference"
        return numerics[TWICE]

    assert result(0) == "not run"
    twice.krepro("numerics", "--ops", "twice")
    assert result(0) == "passed"
    twice.edit("external/twice/reference.py", "2 * x", "3 * x")
    assert result(0) == "not run"
    twice.krepro("numerics", "--ops", "twice")
    assert result(1) == "failed"
    twice.edit("external/twice/reference.py", "np.arange", "np.arrange")
    assert result(0) == "not run"
    twice.krepro("numerics", "--ops", "twice")
    assert result(1) == "failed"


def test_a_folders_findings_are_gone_through_once_for_all_its_objects(tiny, monkeypatch):
    passes = count_calls(monkeypatch, object_status, "errors_in")
    assert set(column(data_of(tiny, code=0), "integrity").values()) == {"verified"}
    assert len(passes) == 2  # the findings about the folder's data, and all its findings
