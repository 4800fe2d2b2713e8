"""Check `krepro diff --fail-on`, and how a change accepts its regressions."""

import functools
import json
from dataclasses import replace

import pytest
import yaml

from krepro.model.folder import Folder
from krepro.model.old_formats import comparable_with_object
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
    markdown = base.krepro("diff", "base", "--fail-on", "spills", "--format", "markdown").out
    assert "### Failed" in markdown and "### Stale" not in markdown
    assert base.krepro("diff", "base", "--fail-on", "spills", "--ops", "k").code == 0

    base.edit(f"{OP}/op.yaml", "SPILLS: 3", "SPILLS: 0")
    base.edit(f"{OP}/op.yaml", "name: m", "name: renamed")
    base.edit(f"{OP}/k.S", "count: SPILLS", "count: 3")
    base.regenerate()
    assert failures(base) == [f"renamed to {OP}/gfx942/renamed", "spills 0 -> 3"]

    base.append(f"{OP}/op.yaml", "nonsense: 1\n")
    assert "sources-not-checked" in base.krepro("diff", "base", "--fail-on", ALL, "--json").codes


def accept(project, revision, reason="worth it"):
    outcome = project.krepro("diff", revision, "--fail-on", ALL, "--accept", reason)
    assert outcome.code == 0
    return outcome


def test_an_old_acceptance_covers_no_later_change(base):
    assert "nothing to accept" in accept(base, "base").err
    set_measures(base, OP, SPILLS=20)
    accept(base, "base")
    set_measures(base, OP, SPILLS=0)
    base.sh(f"cp {FOLDER}/*.yaml parked && git add -A && git commit -q -m Mend")
    set_measures(base, OP, SPILLS=20)
    base.sh(f"(cat parked; echo '# moved') > {FOLDER}/moved.yaml")
    assert failures(base, revisions="HEAD") == ["spills 0 -> 20"]
    (entry,) = (document := yaml.safe_load((base / "parked").read_text()))["regressions"]
    tidied = document | {"reason": "reworded", "regressions": [entry, entry]}
    base.write(f"{FOLDER}/moved.yaml", json.dumps(tidied, sort_keys=True))
    assert failures(base, revisions="HEAD") == ["spills 0 -> 20"]
    accept(base, "HEAD")  # The same reason for the same figures gives a new file.
    assert failures(base, revisions="HEAD") == []

    base.sh(f"rm -r {FOLDER} && git commit -q -m Tidy {FOLDER} && mkdir {FOLDER}")
    base.sh(f"git mv parked {FOLDER}/back.yaml")
    assert failures(base, revisions="HEAD") == ["spills 0 -> 20"]


@pytest.mark.long
def test_accepted_steps_join_over_a_range(base):
    set_measures(base, OP, SPILLS=20, ARGUMENTS=8)
    first = base.commit()
    accept(base, "base...HEAD", "one\nstep")
    outcome = base.krepro("diff", "base...HEAD", "--fail-on", ALL)
    assert outcome.code == 1 and f"but is not in {first[:12]}; commit it" in outcome.err
    base.sh(f"mv {FOLDER}/*.yaml {FOLDER}/first.yml")
    base.commit()
    set_measures(base, OP, SPILLS=30, ARGUMENTS=16)
    accept(base, "HEAD", "another")
    accepted = base.krepro("diff", "base", "--fail-on", ALL, "--json").json["accepted"]
    assert [one["reason"] for one in accepted] == ["one step", "another"] * 2

    base.sh(f"rm {FOLDER}/first.yml")
    assert failures(base) == ["spills 0 -> 30", "ABI: kernarg_segment_size 0 -> 16"]
    (finding,) = base.krepro("diff", "base", first, "--fail-on", "abi", "--json").json["findings"]
    assert f"..{first[:12]} " in finding["repair"] and "HEAD" not in finding["repair"]


def test_an_acceptance_of_the_abi_covers_no_other_interface_with_the_same_summary(base):
    source = (base / OP / "k.S").read_text()

    def set_arguments(*kinds):
        arguments = [
            f"{{.value_kind: {kind}, .size: 8, .offset: {8 * index}}}"
            for index, kind in enumerate(kinds)
        ]
        base.write(
            f"{OP}/k.S", source.replace(".name: k,", f".name: k, .args: [{', '.join(arguments)}],")
        )
        set_measures(base, OP, ARGUMENTS=16)
        return failures(base, "abi")

    summary = set_arguments("global_buffer", "by_value")
    accept(base, "base")
    assert summary and set_arguments("by_value", "by_value") == summary


def test_a_dynamic_stack_is_recorded_and_is_a_regression_of_scratch(base):
    assert "dynamic_stack" not in (base / OP / "gfx942.lock.json").read_text()
    base.edit(f"{OP}/k.S", ".end_amdhsa_kernel", ".amdhsa_uses_dynamic_stack 1\n.end_amdhsa_kernel")
    base.regenerate()
    assert failures(base, "scratch") == ["scratch: uses a dynamic stack now"]
    assert "1 worse" in base.krepro("diff", "base").out
    assert "and a dynamic stack" in base.krepro("compile", "m").out
    accept(base, "base")
    assert failures(base) == []

    # An object still agrees with a lock that is too old to record its stack.
    lock = base.workspace.lock(Folder(OP, "gfx942"))
    built = lock.objects["m"]
    unrecorded = [replace(built.kernels[0], has_dynamic_stack=False)]
    for version, agrees in ((2, True), (3, False)):
        compared = functools.partial(comparable_with_object, replace(lock, version=version), built)
        assert (compared(built.kernels) == compared(unrecorded)) is agrees


def test_a_filter_for_the_new_name_still_finds_the_old_self(base):
    base.sh(f"git mv {OP} external/moved && rm -rf external/moved/gfx942*")
    set_measures(base, "external/moved", SPILLS=3)
    outcome = base.krepro("diff", "base", "--fail-on", "spills", "--ops", "moved")
    assert outcome.code == 1 and "external/moved/gfx942/m: spills 0 -> 3" in outcome.out


def test_bad_usage_and_bad_acceptances_are_refused(base):
    for flags, cause in {
        ("--fail-on", "spill"): "did you mean 'spills'",
        ("--fail-on", ","): "takes some of",
        ("--accept", "why"): "add that flag",
        ("--fail-on", "abi", "--accept", "REASON"): "needs a reason",
        (f"{OBJECT}.hsaco",): "the revision base cannot be compared with the file",
        ("1234abcd",): "git fetch",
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
