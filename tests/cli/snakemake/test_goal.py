"""Snakemake's own flags and targets mean what its users expect."""

import pytest

from support import counts
from support.tiny import add_builder, objects

pytestmark = pytest.mark.slow


POINTER = "rocke/k/gfx942.dvc"


@pytest.fixture
def two_stale(packed):
    packed.write("rocke/k/factor.py", "VALUE = 2\n")
    add_builder(packed, "rocke/second", "return 2")
    return packed


@pytest.mark.parametrize(
    ("words", "compiled"),
    [("regen -F", 4), ("regen -R compile", 4), (f"-f {POINTER}", 3), (f"regen -R {POINTER}", 3)],
)
@pytest.mark.long
def test_forcing_compiles_again(packed, words, compiled):
    packed.sh(f"snakemake {words}")
    assert counts(packed.last_regeneration)[:2] == (compiled, 0)
    assert packed.dirty() == ""


@pytest.mark.long
def test_a_pointer_names_the_one_folder_to_regenerate(two_stale):
    before = objects(two_stale)
    assert "3 objects to build" in two_stale.sh(f"snakemake -n {POINTER}").err
    assert objects(two_stale) == before
    two_stale.sh(f"snakemake {POINTER}")
    assert two_stale.last_regeneration["recorded"] == ["rocke/k/gfx942"]
    (stale,) = two_stale.krepro("status", "--json").json["stale"]
    assert stale["path"] == "rocke/second/gfx942"


def test_a_failure_leaves_the_named_pointer_where_it_was(tiny):
    tiny.write("rocke/k/factor.py", "VALUE = 1 / 0\n")
    assert tiny.sh(f"snakemake -F {POINTER}", check=False).code == 1
    assert tiny.dirty() == " M rocke/k/factor.py\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("rocke/ad/gfx950.dvc", "did you mean 'rocke/add/gfx950.dvc'"),
        ("rocke/add/gfx950.dvc --config ops=store", "`ops`, `targets` or `names` leaves it out"),
        ("regen --config op=add", "unknown key 'op'; did you mean 'ops'?"),
        ("regen --config ops=", "ops= is empty"),
        ("regen --config ops=add --config targets=gfx950", "is given twice"),
        ("regen --config without=add", "has no key 'without'"),
        ("publish --config names=add_t64", "published whole"),
    ],
)
@pytest.mark.long
def test_a_slip_is_refused_and_regenerates_nothing(frozen, words, cause):
    outcome = frozen.sh(f"snakemake {words}", check=False)
    assert outcome.code == 2 and cause in outcome.err
    assert "gfx" not in frozen.dirty()


def test_a_slip_in_a_configfile_gets_a_warning_and_a_comment_excuses_none(empty):
    empty.write("c.yaml", "op: add\nteam: ours\n")
    empty.append("Snakefile", '# config["op"]\n')
    said = empty.sh("snakemake -n regen --configfile c.yaml").err
    assert "did you mean 'ops'" in said and "team" not in said
