"""Attach a source to an adopted op whose objects were built from almost the same source."""

import pytest

from krepro.errors import CheckFailedError
from support import SCALE, SHARDS
from support.provider import Tree

OP = "external/scale"
F16, F32, WIDE = (f"gfx942/scale_{name}.hsaco" for name in ("f16_n64", "f32_n64", "f32_n128"))


@pytest.fixture(scope="module")
def _adopted_with_source(pristine, tmp_path_factory):
    top = tmp_path_factory.mktemp("attach")
    project = pristine.copy(top / "project")
    project.edit(f"{SCALE}/op.yaml", ", gfx12-generic", "")
    project.append(
        f"{SCALE}/op.yaml", "  - {dtype: f32, n: 128}\ntoolchain: {linker_comment: Theirs 1.0}\n"
    )
    project.regenerate()
    project.krepro("descriptors", "--out", top / "theirs")
    sources = {name: text for name, text in project.tree(SCALE).items() if name.endswith(".py")}
    project.sh("rm -r flydsl build")
    project.krepro("adopt", top / "theirs/FlyDSL/scale")
    project.krepro("pack")
    project.commit("Adopt")

    for name, text in sources.items():
        project.write(f"{OP}/{name}", text)
    project.write(f"{OP}/half_factor.py", "VALUE = 7.0\n")
    keys = 'source: kernel.py\nbuilder: build\nname: "scale_{dtype}_n{n}"\n'
    keys += "instances: [{dtype: [f16, f32], n: 64}]  # not yet all\n"
    project.edit(f"{OP}/op.yaml", "producer: prebuilt\n", f"producer: flydsl\n{keys}")
    return project


@pytest.fixture
def project(_adopted_with_source, tmp_path):
    return _adopted_with_source.copy(tmp_path / "project")


def test_nothing_is_replaced_before_it_has_been_compared(project):
    before = project.tree(OP)
    assert f"krepro attach {OP}" in project.krepro("status").out
    with pytest.raises(CheckFailedError, match="krepro attach"):
        project.regenerate()
    assert project.tree(OP) == before


@pytest.mark.long
def test_identical_objects_get_their_source_and_the_others_stay_until_accepted(project):
    shards = project.tree(SHARDS)
    shipped = (project / OP / F16).read_bytes()
    result = project.krepro("attach", "scale", "--json").json
    assert (result["linker_comment"], result["identical"]) == ("Theirs 1.0", [F32])
    assert (
        result["kept"] == [F16, WIDE] and "# not yet all" in (project / OP / "op.yaml").read_text()
    )
    differs, no_row = result["findings"]
    assert "section .text" in differs["message"] and "no row has its name" in no_row["message"]
    project.krepro("pack")
    assert project.tree(SHARDS) == shards and project.quarantined == {}

    project.commit("Attach")
    assert "0 changed" in project.krepro("diff", "HEAD~").out
    assert project.krepro("rebuild", F32).code == 0
    assert not project.krepro("trace", F16, "--json").only_object["has_source"]
    assert "no source" in project.krepro("rebuild", F16).err
    whole = project.krepro("rebuild", f"{OP}/gfx942", "--json").json
    assert (whole["ok"], whole["objects"], whole["without_source"]) == (True, 1, 2)

    project.edit(f"{OP}/factors.py", "3.0", "4.0")
    assert project.regenerate(fresh=True).compiled == 1
    assert (project / OP / F16).read_bytes() == shipped

    project.sh(differs["repair"])
    assert (
        project.quarantined == {f"{OP}/{F16}": shipped}
        and (project / OP / F16).read_bytes() != shipped
    )
    assert project.krepro("status", "--json").codes == {"no-source"}


@pytest.mark.long
def test_a_second_attach_compares_what_was_identical_and_a_failed_one_changes_nothing(project):
    shipped = {file: (project / OP / file).read_bytes() for file in (F16, F32, WIDE)}
    project.edit(f"{OP}/op.yaml", "[f16, f32]", "[f16, f32, f99]")
    before = project.tree(OP)
    assert project.krepro("attach", "scale").code == 1 and project.tree(OP) == before

    project.edit(f"{OP}/op.yaml", ", f99", "")
    project.krepro("attach", "scale")
    project.edit(f"{OP}/factors.py", "3.0", "4.0")
    assert project.krepro("attach", "scale", "--json").json["kept"] == sorted(shipped)
    project.edit(f"{OP}/factors.py", "4.0", "3.0")
    assert project.krepro("attach", "scale", "--json").json["identical"] == [F32]
    project.edit(f"{OP}/op.yaml", "[f16, f32]", "f16")
    assert project.krepro("attach", "scale", "--json").json["kept"] == sorted(shipped)
    assert {file: (project / OP / file).read_bytes() for file in shipped} == shipped


def test_a_row_must_match_its_descriptors_metadata(project):
    project.krepro("attach", "scale")
    pack = "authored/FlyDSL/scale/gfx942/flydsl_scale.kdp.json"
    Tree(project / OP).change(
        pack, lambda body: body["kernelDescriptors"][2]["metadata"].update(n=32)
    )
    assert "the n 32, but it was built for 64" in project.krepro("gate").out


def test_attach_says_why_an_op_is_not_ready(adopted, frozen):
    assert "has no source" in adopted.krepro("attach", "norm").err
    assert "was not adopted" in frozen.krepro("attach", "add").err
