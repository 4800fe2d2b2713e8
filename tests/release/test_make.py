"""`krepro release`: what it writes, and what it refuses."""

import json
import os
import shutil

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from krepro.common.digests import sha256
from krepro.errors import KreproError
from krepro.release import make, output, sbom_writer
from support import SHARDS
from support.kernels import OP as TWICE
from support.linting import assembly
from support.releases import members_of, statement_in

EARLY = "v_mfma_f32_16x16x16_f16 v[4:7], v[0:1], v[2:3], 0; v_mov_b32 v9, v4"


def objects_in(folder, arch):
    """Each object of an SBOM by its path: its digest, its licence and the values of its properties."""
    objects = {}
    for component in json.loads((folder / f"{arch}.cdx.json").read_bytes())["components"]:
        facts = {"sha256": component["hashes"][0]["content"], "license": component["licenses"][0]}
        for item in component["properties"]:
            facts.setdefault(item["name"].removeprefix("krepro:"), []).append(item["value"])
        objects[component["bom-ref"]] = facts
    return objects


def refusal(project, *flags):
    outcome = project.krepro("release", "--out", "../out/v2", "--json", *flags)
    assert outcome.code == 1 and not (project / "../out").exists(), outcome.text
    return outcome


def test_plain_tools_check_it_and_unpack_what_an_install_writes(released, receiver, publisher):
    assert set(receiver.tree("v1")) == {"SHA256SUMS"} | {
        f"{arch}.{suffix}"
        for arch in ("gfx942", "gfx950")
        for suffix in ("tar.zst", "cdx.json", "intoto.json")
    }
    assert receiver.sh("cd v1 && sha256sum --strict -c SHA256SUMS").out.count(": OK") == 6
    if not shutil.which("zstd"):
        pytest.skip("needs zstd on PATH")
    unpack = "mkdir opt && for tar in v1/*.tar.zst; do tar -C opt -xf $tar || exit; done"
    assert receiver.sh(unpack).text == ""

    publisher.krepro("pack")
    assert publisher.krepro("install-shards", "../opt/lib/hipdnn_plugins/engines").code == 0
    installed = publisher.tree("../opt")
    assert receiver.tree("opt") == {
        name: content for name, content in installed.items() if not name.endswith(".receipt")
    }
    assert "lib/hipdnn_plugins/engines/arch_content/asm/gfx942/theirs_gfx942.kpack" in installed
    assert receiver.krepro("verify", "v1", "--installed", publisher / "../opt").code == 0


def test_the_sbom_says_what_each_object_is_and_which_checks_it_passed(released):
    text = (released.folder / "gfx942.cdx.json").read_text()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    objects = objects_in(released.folder, "gfx942") | objects_in(released.folder, "gfx950")
    for path, facts in objects.items():
        assert facts["sha256"] == sha256((released.project / path).read_bytes())
        assert facts["check:audit"] == facts["check:published"] == facts["check:lint"] == ["passed"]
    unknown, mit = {"license": {"name": "NOASSERTION"}}, {"license": {"id": "MIT"}}
    assert {
        path: (*facts["origin"], facts["license"], *facts["check:numerics"])
        for path, facts in objects.items()
    } == {
        "rocke/k/gfx942/k1.hsaco": ("compiled", unknown, "no reference"),
        "rocke/k/gfx942/k5.hsaco": ("pinned", unknown, "no reference"),
        "external/theirs/gfx942/a.co": (
            "imported",
            {"expression": "Apache-2.0 OR MIT"},
            "no reference",
        ),
        f"{TWICE}/gfx942/twice.hsaco": ("compiled", mit, "passed"),
        f"{TWICE}/gfx950/twice.hsaco": ("compiled", mit, "sampled"),
    }
    ours, theirs = objects["rocke/k/gfx942/k1.hsaco"], objects["external/theirs/gfx942/a.co"]
    assert ours["source"] == ["rocke/k/factor.py", "rocke/k/kernel.py"]
    assert [tool.split()[0] for tool in ours["compiler"]] == ["ziglang"]
    assert (theirs["compiler"], theirs["supplier"]) == (["NOASSERTION"], ["A Vendor"])
    assert ("no-license", "rocke/k/op.yaml") in released.outcome.findings
    assert released.outcome.json["checks"]["numerics"] == {
        "passed": 1,
        "sampled": 1,
        "no reference": 3,
    }


@pytest.mark.parametrize(
    "harm",
    [
        lambda component: component.update(type="kernel"),
        lambda component: component.update(licenses=[{"license": {"id": "Ours"}}]),
        lambda component: component["properties"].append({"value": "no name"}),
        lambda component: component.update({"bom-ref": "0"}),
    ],
)
def test_validation_in_parts_finds_a_fault_in_the_last_part(released, harm):
    document = json.loads((released.folder / "gfx950.cdx.json").read_bytes())
    text = json.dumps(document["components"][0])
    document["components"] = [json.loads(text) | {"bom-ref": str(number)} for number in range(30)]
    sbom_writer.validate(document, "sbom")
    harm(document["components"][-1])
    with pytest.raises(KreproError, match="sbom: "):
        sbom_writer.validate(document, "sbom")


@pytest.mark.long
def test_two_releases_of_one_commit_are_the_same_wherever_they_are_made(released, tmp_path):
    clone = released.project.clone(tmp_path / "another plåce", "--depth", "1")
    clone.sh("git remote set-url origin https://example.invalid/fork.git")
    elsewhere = {
        "TZ": "LINT-14",
        "LC_ALL": "C",
        "USER": "other",
        "LOGNAME": "other",
        "PYTHONHASHSEED": "7",
    }
    assert not clone.cache.exists()
    clone.sh(
        f"umask 077 && dvc pull -q && krepro release -j1 --out v1 --key {released.private}",
        **elsewhere,
    )
    assert clone.tree("v1") == released.project.tree(released.folder)
    assert not any(
        str(released.project.root.parent).encode() in file for file in clone.tree("v1").values()
    )


def test_nothing_under_build_gets_in_and_an_unsigned_release_says_so(released, publisher):
    publisher.krepro("pack")
    publisher.flip(f"{SHARDS}/gfx942/kpack/hip_kernel_provider_gfx942.kpack")
    publisher.write("build/descriptors/old.json", "{}")
    publisher.write("build/attestations/gfx942.intoto.json", "{}")
    (publisher / "empty").mkdir()
    outcome = publisher.krepro("release", "--out", ".", cwd="empty")
    assert outcome.code == 0 and "NOT SIGNED" in outcome.out
    for name, content in released.project.tree(released.folder).items():
        if name.endswith((".tar.zst", ".cdx.json")):
            assert (publisher / "empty" / name).read_bytes() == content
    name = "gfx942.intoto.json"
    assert json.loads((publisher / "empty" / name).read_bytes()) == statement_in(
        released.folder / name
    )
    assert len(os.listdir(publisher / "empty")) == 7


def test_a_dirty_tree_is_refused(publisher):
    publisher.write("notes.txt", "")
    publisher.append("params.yaml", "# edited\n")
    assert refusal(publisher).findings == {
        ("uncommitted", "notes.txt"),
        ("uncommitted", "params.yaml"),
    }
    publisher.sh("rm notes.txt && git update-index --assume-unchanged params.yaml")
    assert "params.yaml: differs from HEAD" in refusal(publisher).json["error"]
    publisher.sh("git rm -q --cached rocke/k/factor.py && echo factor.py >>.gitignore")
    publisher.commit()
    assert "input-ignored" in refusal(publisher).codes


def test_a_dirty_submodule_is_refused(publisher):
    publisher.sh("git init -q lib && cd lib && touch a && git add a && git commit -qm a")
    publisher.sh("git submodule add -q ./lib lib && git config submodule.lib.ignore all")
    publisher.sh("git commit -qm lib && echo changed >lib/a")
    assert refusal(publisher).findings == {("uncommitted", "lib")}


def test_an_edit_during_the_checks_is_noticed(publisher, monkeypatch):
    def check_and_edit(*arguments, check=make.check_numerics):
        publisher.append("rocke/k/factor.py", "# edited\n")
        return check(*arguments)

    monkeypatch.setattr(make, "check_numerics", check_and_edit)
    assert "uncommitted" in refusal(publisher).codes


def test_a_shipped_file_with_other_line_endings_than_in_git_is_refused(publisher):
    publisher.write("notes.txt", b"shipped\r\n")
    (publisher / "rocke/k/notes.txt").symlink_to("../../notes.txt")  # The repair must follow it.
    publisher.append("rocke/k/op.yaml", "descriptors: {files: [notes.txt]}\n")
    publisher.commit()
    outcome = refusal(publisher, "--ops", "k")
    assert ("uncommitted", "rocke/k/notes.txt") in outcome.findings
    repair = outcome.json["findings"][-1]["repair"].split("`")[1]
    assert (
        publisher.sh(f"{repair} && git status --short && cat rocke/k/notes.txt").out == "shipped\n"
    )


@pytest.mark.long
def test_numerics_must_have_passed_with_the_files_of_the_commit(publisher, tmp_path):
    publisher.write(f"{TWICE}/tolerance.py", "")
    publisher.append(".gitignore", "tolerance.py\n")
    (tmp_path / "outside.py").touch()
    (publisher / TWICE / "linked.py").symlink_to(tmp_path / "outside.py")
    publisher.append(f"{TWICE}/reference.py", "import linked, tolerance\n")
    publisher.write(f"{TWICE}/notes.txt", "shipped\n")
    publisher.append(f"{TWICE}/op.yaml", "descriptors: {files: [notes.txt]}\n")
    publisher.commit()
    outcome = refusal(publisher, "--arch", "gfx950")
    assert outcome.findings == {
        ("uncommitted", f"{TWICE}/{name}.py") for name in ("linked", "tolerance")
    }


def test_an_empty_selection_is_refused(released):
    outcome = refusal(released.project, "--arch", "gfx90a")
    assert outcome.codes == {"nothing-to-check"} and "--allow-empty" not in outcome.out


def test_unpublished_objects_are_refused(tiny):
    assert "remote-missing" in refusal(tiny).codes
    tiny.krepro("publish")
    outcome = tiny.krepro("release", "--out", "../v1", "--json")
    assert (outcome.code, outcome.codes) == (0, {"remote-private"})
    tiny.flip(f".git/krepro/remote/{tiny.blob_of('rocke/k/gfx942/k1.hsaco')}")
    assert "remote-corrupt" in refusal(tiny).codes


def test_a_folder_that_is_never_pushed_must_be_left_out(publisher):
    publisher.append("rocke/k/gfx942.dvc", "  push: false\n")
    publisher.commit()
    assert "not-pushed" in refusal(publisher).codes
    outcome = publisher.krepro("release", "--out", "../v2", "--without", "rocke/k/gfx942", "--json")
    assert (outcome.code, outcome.json["left_out"]) == (0, ["rocke/k/gfx942"])
    assert not any("rocKE" in name for name in members_of(publisher / "../v2/gfx942.tar.zst"))


@pytest.mark.long
def test_a_stale_or_damaged_object_and_wrong_numbers_are_refused(publisher):
    publisher.edit(f"{TWICE}/reference.py", "[Expect(y, 2 *", "[Expect(y, 3 *")
    publisher.commit()
    assert refusal(publisher, "--arch", "gfx950").codes == {"numerics-failed"}
    publisher.flip("external/theirs/gfx942/a.co")
    publisher.append("rocke/k/factor.py", "VALUE = 2\n")
    publisher.commit()
    assert {"stale-source", "data-damaged"} <= refusal(publisher).codes


@pytest.mark.long
def test_a_finding_of_lint_is_refused_or_else_recorded(tiny, vendor):
    tiny.write(
        "external/asm/op.yaml", "producer: assembly\nsource: k.s\ntargets: [gfx942]\nname: asm\n"
    )
    tiny.write("external/asm/k.s", assembly([EARLY], "gfx942"))
    tiny.edit("rocke/k/op.yaml", "[gfx942]", "[gfx1030]")
    tiny.regenerate()
    shutil.copy(tiny / "external/asm/gfx942/asm.hsaco", vendor / "a.co")
    tiny.krepro("import", vendor, "--op", "theirs", "--origin", "a vendor", "--license", "Theirs")
    tiny.commit()
    tiny.krepro("publish", "--skip-lint")
    assert "lint-hazard" in refusal(tiny).codes

    tiny.append("external/asm/op.yaml", "accept_lint: [{rule: mfma-to-valu, reason: unused}]\n")
    tiny.commit()
    outcome = tiny.krepro("release", "--out", "../v1", "--json")
    expected = {"passed": 0, "findings accepted": 1, "has findings": 1, "not checked": 2}
    assert outcome.json["checks"]["lint"] == expected


@pytest.mark.long
def test_adopted_objects_are_recorded_as_such(adopted):
    adopted.krepro("publish")
    outcome = adopted.krepro("release", "--out", "../v1", "--json")
    assert outcome.code == 0, outcome.text
    objects = objects_in(adopted / "../v1", outcome.json["architectures"][0])
    assert {facts["origin"][0] for facts in objects.values()} == {"adopted"}


def test_a_used_folder_is_refused_and_left_alone(publisher):
    publisher.write("../out/mine.txt", "mine")
    for out in ("../out", "../out/mine.txt"):
        outcome = publisher.krepro("release", "--out", out)
        assert outcome.code == 2 and "give --out a new folder" in outcome.err
    assert publisher.tree("../out") == {"mine.txt": b"mine"}


@pytest.mark.parametrize("exists", [False, True])
def test_the_output_is_whole_or_absent(tmp_path, exists):
    out = tmp_path / "out"
    if exists:
        out.mkdir()
    with pytest.raises(KeyboardInterrupt), output.staging_folder(out) as staging:
        (staging / "half").touch()
        raise KeyboardInterrupt
    assert list(tmp_path.rglob("*")) == ([out] if exists else [])

    with pytest.raises(KreproError, match="new folder"), output.staging_folder(out) as staging:
        (staging / "SHA256SUMS").write_text("ours")
        out.mkdir(exist_ok=True)
        (out / "SHA256SUMS").write_text("theirs")
    assert [path.read_text() for path in tmp_path.rglob("*") if path != out] == ["theirs"]
