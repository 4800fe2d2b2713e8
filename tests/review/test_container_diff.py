"""Check `krepro diff` on libraries and wheels."""

import functools

import pytest

from support import Project
from support.libraries import wheel
from support.provider import with_features

EVERY_KIND = "spills,scratch,occupancy,abi,removed"


@pytest.fixture(scope="module")
def code(workshop):
    return functools.cache(
        lambda *names, body="s_nop 0", **keys: workshop.code(body, *names, **keys)
    )


@pytest.fixture
def diff(tmp_path):
    (tmp_path / "here").mkdir()
    here = Project(tmp_path / "here")

    def compare(old, new, *flags):
        here.write("old", old)
        here.write("new", new)
        return here.krepro("diff", "old", "new", *flags)

    return compare


def regressions(outcome):
    assert outcome.code == bool(outcome.json["regressions"]) == bool(outcome.json["findings"])
    return {(one["object"], one["kind"], one["kernel"]) for one in outcome.json["regressions"]}


@pytest.fixture
def gate(diff):
    return lambda old, new: regressions(diff(old, new, "--json", "--fail-on", EVERY_KIND))


def test_objects_pair_by_target_and_kernels_whatever_their_order(workshop, code, diff, gate):
    other = code("aa", "bb", target="gfx950")
    old = workshop.library({"gfx942": code("aa", "bb"), "gfx950": other}, code("cc"))
    worse = code("aa", "bb", spills=7, body="s_nop 1")
    new = workshop.library(code("dd", spills=7), code("cc"), {"gfx950": other, "gfx942": worse})
    assert gate(old, new) == {("bundle3/gfx942", "spills", "aa")}

    lines = diff(old, new, "--isa").out.splitlines()
    assert lines[0] == "From old to new: 1 changed, 1 added, 0 removed, 2 unchanged"
    assert "bundle1/gfx942 -> bundle3/gfx942" in lines[3]
    assert any(line.startswith("+") and "s_nop 1" in line for line in lines)
    assert diff(old, new, "--targets", "gfx950", "--fail-on", EVERY_KIND).code == 0


def test_a_kernel_is_followed_into_another_object(workshop, code, gate):
    old = workshop.library(code("aa", "bb"), code("cc"))
    assert gate(old, workshop.library(code("aa"), code("bb", "cc"))) == set()
    assert gate(old, workshop.library(code("aa"), code("cc"), code("bb", spills=7, kernarg=8))) == {
        ("bundle3/gfx942", "spills", "bb"),
        ("bundle3/gfx942", "abi", None),
    }
    assert gate(old, workshop.library(code("aa"), code("cc"))) == {
        ("bundle1/gfx942", "removed", None),
        ("bundle1/gfx942", "abi", None),
    }


def test_the_same_kernel_elsewhere_hides_no_loss(workshop, code, gate):
    good, bad = code("bb"), code("bb", spills=7)
    assert gate(wheel({"a.co": good, "b.co": bad}), wheel({"a.co": bad, "b.co": good})) == {
        ("a.co", "spills", None)
    }
    assert gate(wheel({"a.co": good}), wheel({"b.co": good})) == {("a.co", "removed", None)}

    library = workshop.library(good)
    both = wheel({"a.so": library, "b.so": library})
    assert ("a.so/bundle1/gfx942", "removed", None) in gate(both, wheel({"b.so": library}))
    old, new = (workshop.host_object(data, ".rodata") for data in (good + bad, good))
    assert ("embedded2", "removed", None) in gate(old, new)


def test_a_part_that_cannot_be_read_fails_the_comparison(workshop, code, diff):
    unknown = code("cc")[:48] + b"\xfe" + code("cc")[49:]
    library = workshop.library(code("aa"), {"gfx9999": unknown})
    outcome = diff(library, library, "--json")
    assert (outcome.code, outcome.codes) == (2, {"code-not-compared"})
    assert diff(library, library, "--targets", "gfx942").code == 0
    assert "holds a code object" in diff(library, library, "--targets", "gfx950").err


def test_a_kernel_is_judged_against_any_that_served_its_gpu(workshop, code, diff, gate):
    def split(plus, minus):
        pair = zip("+-", (plus, minus), strict=True)
        return {f"gfx942:xnack{sign}": with_features(one, xnack=sign) for sign, one in pair}

    def spills(old, new):
        return {name for name, kind, _ in gate(old, new) if kind == "spills"}

    good, bad, library = code("aa"), code("aa", spills=7), workshop.library
    assert spills(library(good), library(split(good, bad))) == {"bundle1/gfx942:xnack-"}
    named = [wheel({"a.co": workshop.bundle(one)}) for one in ({"gfx942": good}, split(good, bad))]
    assert spills(*named) == {"a.co/gfx942:xnack-"}
    assert spills(library(good), library(good, bad)) == {"bundle2/gfx942"}

    exact = {"gfx1100": code("aa", target="gfx1100")}
    generic = {"gfx11-generic": code("aa", target="gfx11-generic", spills=7)}
    for old in (exact, exact | generic):
        assert spills(library(old), library(generic)) == {"bundle1/gfx11-generic"}

    assert gate(library(good), library({"gfx942": good} | generic)) == set()
    assert gate(library(good, bad), library(good, bad, bad)) == set()
    assert gate(wheel({"a.co": good}), wheel({"a.co": good, "b.co": bad})) == set()

    both = code("aa", "bb")
    merged = diff(library(split(both, both)), library(both), "--json", "--fail-on", "abi").json
    changes = sorted(one["change"] for one in merged["regressions"])
    assert changes == ["features xnack+ -> any", "features xnack- -> any"]
