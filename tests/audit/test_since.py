"""Check `audit --since` as a pull request's job runs it: in a clone with no data, cache or remote."""

from dataclasses import replace

import pytest

from krepro.model.folder import Folder
from krepro.model.lock import SkippedRow
from support.forgery import forge
from support.kernels import OP
from support.linting import assembly

K = "rocke/k/gfx942"


def audit(project, base="HEAD~"):
    clone = project.clone(
        project.root.with_name(f"runner-{len(list(project.root.parent.iterdir()))}")
    )
    return clone.krepro("audit", "--no-data", "--since", base, "--json")


def lock_of(project):
    return project.workspace.lock(Folder.beside(K, ""))


def test_a_change_that_touches_no_op_compiles_nothing(twice):
    twice.write("README.md", "Words.\n")
    twice.commit()
    outcome = audit(twice)
    assert outcome.code == 0 and outcome.json["changes"]["folders"] == []


def test_an_unchanged_object_is_compiled_only_if_no_store_has_it(tiny):
    tiny.append("rocke/k/op.yaml", "  - {n: 7}\n")
    tiny.regenerate()
    tiny.commit()
    outcome = tiny.krepro("audit", "--no-data", "--since", "HEAD~", "--json")
    assert outcome.code == 0 and outcome.codes == {"no-reference"}
    assert outcome.json["changes"]["rebuilt"] == [f"{K}/k7"]  # although the cache has it too
    tiny.sh(f"rm -r {K} .dvc/cache")
    outcome = tiny.krepro("audit", "--no-data", "--since", "HEAD~", "--json")
    assert outcome.json["changes"]["rebuilt"] == [f"{K}/k7"] and not tiny.dirty()


def other_bytes(project):
    forge(project, K, code={"k1": (project / K / "k5.hsaco").read_bytes()})


def old_bytes_for_a_new_source(project):
    old = (project / K / "k1.hsaco").read_bytes()
    project.write("rocke/k/factor.py", "VALUE = 2\n")
    project.regenerate()
    forge(project, K, code={"k1": old})


def an_input_left_out(project):
    inputs = lock_of(project).objects["k1"].inputs
    fewer = frozenset(one for one in inputs if "factor" not in one.path)
    forge(project, K, objects={"k1": {"inputs": fewer}})


def other_registers(project):
    (kernel,) = lock_of(project).objects["k1"].kernels
    forge(project, K, objects={"k1": {"kernels": (replace(kernel, vgprs=1),)}})


def another_pointer(project):
    forge(project, K, contents=replace(lock_of(project).contents, md5=f"{'0' * 32}.dir"))


def another_manifest(project):
    forge(project, K, manifest_sha256="0" * 64)


def a_row_said_to_be_refused(project):
    project.edit("rocke/k/op.yaml", "instances:", "skip_refused: true\ninstances:")
    project.append("rocke/k/kernel.py", "\n\ndef supports(spec, arch):\n    return True, ''\n")
    project.regenerate()
    inputs = lock_of(project).objects["k5"].inputs
    forge(project, K, skipped={"k5": SkippedRow("k5", {"n": 5}, "too large", inputs)})


@pytest.mark.parametrize(
    ("forgery", "code", "file", "words"),
    [
        (other_bytes, "rebuild-differs", "/k1.hsaco", "is not what its source gives"),
        (old_bytes_for_a_new_source, "rebuild-differs", "/k1.hsaco", "is not what its source"),
        (
            an_input_left_out,
            "rebuild-differs",
            "/k1.hsaco",
            "leaves out the input rocke/k/factor",
        ),
        (other_registers, "rebuild-differs", "/k1.hsaco", "wrong about its kernels"),
        (another_pointer, "record-mismatch", ".dvc", "points at other files"),
        (another_manifest, "record-mismatch", ".lock.json", "manifest.json another digest"),
        (a_row_said_to_be_refused, "rebuild-differs", ".lock.json", "that row compiles"),
    ],
)
def test_a_forgery_that_git_alone_cannot_show_is_found(tiny, forgery, code, file, words):
    forgery(tiny)
    assert tiny.krepro("audit", "--no-data").code == 0
    outcome = audit(tiny)
    assert (outcome.code, outcome.findings) == (1, {(code, K + file)}) and words in outcome.out


def test_a_changed_reference_runs_the_unchanged_objects_even_if_no_shard_takes_them(twice):
    twice.edit("params.yaml", "architectures: []", "architectures: [gfx950]")
    twice.edit(f"{OP}/reference.py", "2 * x", "3 * x")
    twice.commit()
    outcome = audit(twice)
    assert outcome.codes == {"numerics-failed", "nothing-to-check"}
    assert outcome.json["changes"]["folders"] == [f"{OP}/gfx942"]


@pytest.mark.long
def test_an_imported_object_fails_until_a_maintainer_has_published_it(tiny, vendor, tmp_path):
    tiny.edit(".dvc/config", "../.git/krepro/remote", str(tmp_path / "store"))
    tiny.krepro("import", vendor, "--op", "theirs", "--origin", "x", "--license", "MIT")
    tiny.commit()
    (finding,) = audit(tiny).json["findings"]
    assert (finding["code"], finding["severity"]) == ("cannot-be-built", "error")

    maintainer = tiny.clone(tmp_path / "maintainer")
    maintainer.sh(f"cp -r {tiny.root}/external/theirs/gfx942 external/theirs/")
    assert maintainer.krepro(*finding["repair"].split("`")[1].split()[1:]).code == 0
    outcome = audit(tiny)
    assert outcome.code == 0 and outcome.codes == {"no-source", "no-reference"}


def test_a_pin_does_not_hide_forged_bytes_and_an_object_is_rebuilt_once_unpinned(tiny):
    other_bytes(tiny)
    digest = lock_of(tiny).objects["k1"].sha256
    pin = f"pinned: [{{name: k1, target: gfx942, sha256: '{digest}', reason: trust me}}]\n"
    tiny.append("rocke/k/op.yaml", pin)
    tiny.commit()
    assert ("cannot-be-built", f"{K}/k1.hsaco") in audit(tiny, "HEAD~2").findings
    tiny.edit("rocke/k/op.yaml", pin, "")
    tiny.commit()
    assert audit(tiny).codes == {"rebuild-differs"}


@pytest.mark.long
def test_honest_flydsl_objects_pass_and_a_hazard_fails(built):
    built.append("flydsl/scale/kernel.py", "# edited\n")
    built.write("external/early/op.yaml", "producer: assembly\nsource: k.s\ntargets: [gfx942]\n")
    early = "v_mfma_f32_16x16x16_f16 v[4:7], v[0:1], v[2:3], 0; v_mov_b32 v9, v4"
    built.write("external/early/k.s", assembly([early], "gfx942"))
    built.regenerate()
    built.commit()
    outcome = audit(built)
    assert len(outcome.json["changes"]["rebuilt"]) == outcome.json["objects"]
    errors = [one["code"] for one in outcome.json["findings"] if one["severity"] == "error"]
    assert errors == ["lint-hazard"]
