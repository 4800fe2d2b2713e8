"""Check `krepro diff --fail-on`, and how a change accepts its regressions."""

import pytest

from krepro.review.acceptances import FOLDER
from support.tiny import add_measured, set_measures

ALL = "spills,scratch,occupancy,abi,removed"
OP = "external/m"
OBJECT = f"{OP}/gfx942/m"


@pytest.fixture
def base(tiny):
    add_measured(tiny, OP)
    tiny.regenerate()
    tiny.commit()
    tiny.sh("git tag base")
    return tiny


def failures(project, kinds=ALL, revisions="base"):
    outcome = project.krepro("diff", revisions, "--fail-on", kinds, "--json")
    messages = [finding["message"] for finding in outcome.json["findings"]]
    assert (outcome.code, outcome.json["ok"]) == (1 if messages else 0, not messages)
    return messages


def test_each_kind_fails_only_if_it_is_named_and_got_worse(base):
    set_measures(base, OP, SPILLS=268, SCRATCH=16, VGPRS=256, ARGUMENTS=8)
    base.sh("git rm -q -r rocke/k && rm -rf rocke/k")
    base.commit()
    assert failures(base, "spills") == ["spills 0 -> 268"]
    assert failures(base, "scratch,occupancy") == ["scratch 0 -> 16", "occupancy 8 -> 2"]
    assert failures(base, "abi") == ["ABI: kernarg_segment_size 0 -> 8"]
    assert failures(base, "removed") == ["removed", "removed"]
    assert failures(base, "spills,scratch,occupancy,removed", "HEAD..base") == []

    outcome = base.krepro("diff", "base")
    assert outcome.code == 0 and "1 worse, 0 better, 0 the same" in outcome.out
    assert f"{OBJECT}  spills 0 -> 268; scratch 0 -> 16; occupancy 8 -> 2" in outcome.out
    assert base.krepro("diff", "HEAD", "base", "--json").json["better"] == 1
    for layout in ("terminal", "markdown", "csv"):
        outcome = base.krepro("diff", "base", "--fail-on", "spills", "--format", layout)
        assert outcome.code == 1 and f"error[regression] {OBJECT}: spills 0 -> 268" in outcome.text


def test_an_acceptance_covers_its_own_change_and_nothing_worse(base):
    set_measures(base, OP, SPILLS=20)
    (finding,) = base.krepro("diff", "base", "--fail-on", ALL, "--json").json["findings"]
    assert base.sh(finding["repair"], check=False).code == 2
    base.sh(finding["repair"].replace("REASON", "'twice as fast: <b>measured</b>'"))
    assert failures(base) == []
    markdown = base.krepro("diff", "base", "--fail-on", ALL, "--format", "markdown").out
    assert "spills 0 → 20 | twice as fast&#58; &#60;b&#62;measured" in markdown

    set_measures(base, OP, SPILLS=21)
    assert failures(base) == ["spills 0 -> 21"]
    set_measures(base, OP, SPILLS=5)
    base.commit()
    assert failures(base, revisions="base...HEAD") == []
    set_measures(base, OP, SPILLS=20)
    assert failures(base, revisions="HEAD") == ["spills 5 -> 20"]


def test_a_rename_or_a_stale_lock_hides_no_regression(base):
    base.edit(f"{OP}/op.yaml", "SPILLS: 0", "SPILLS: 3")
    outcome = base.krepro("diff", "base", "--fail-on", "spills", "--json")
    assert (outcome.code, outcome.codes) == (1, {"stale-row"})
    assert base.krepro("diff", "base", "--fail-on", "spills", "--ops", "k").code == 0

    base.edit(f"{OP}/op.yaml", "SPILLS: 3", "SPILLS: 0")
    base.edit(f"{OP}/op.yaml", "name: m", "name: renamed")
    base.edit(f"{OP}/k.S", "count: SPILLS", "count: 3")
    base.regenerate()
    assert failures(base) == [f"renamed to {OP}/gfx942/renamed", "spills 0 -> 3"]

    base.append(f"{OP}/op.yaml", "nonsense: 1\n")
    assert "sources-not-checked" in base.krepro("diff", "base", "--fail-on", ALL, "--json").codes


def test_bad_usage_and_bad_acceptances_are_refused(base):
    for flags, cause in {
        ("--fail-on", "spill"): "did you mean 'spills'",
        ("--fail-on", ","): "takes some of",
        ("--accept", "why"): "add that flag",
        ("--fail-on", "abi", "--accept", "REASON"): "needs a reason",
        ("--isa", "--format", "csv"): "no place for --isa",
    }.items():
        outcome = base.krepro("diff", "base", *flags)
        assert outcome.code == 2 and cause in outcome.err
    for text, cause in {
        "version: 2": "upgrade krepro",
        "[]": "has no `version`",
        "{version: 1, reason: '', regressions: []}": "needs a `reason`",
        "{version: 1, reason: x, regressions: [{object: a, kind: spills, after: many}]}": "after",
    }.items():
        base.write(f"{FOLDER}/a.yaml", text)
        outcome = base.krepro("diff", "base", "--fail-on", ALL)
        assert outcome.code == 2 and cause in outcome.err and f"{FOLDER}/a.yaml" in outcome.err
