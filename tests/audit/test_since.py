"""Check `audit --since` on honest and on forged changes."""

from dataclasses import replace

import pytest

from krepro.audit.changes import find_changes
from krepro.common.quirks import Quirk
from krepro.model.folder import Folder
from krepro.model.lock import SkippedRow
from krepro.provenance.revisions import History
from krepro.workspace.folder_state import inspect_folder
from support.forgery import edit_input, forge
from support.kernels import OP
from support.linting import assembly

K = "rocke/k/gfx942"


def audit(project, base="HEAD~"):
    clone = project.clone(
        project.root.with_name(f"runner-{len(list(project.root.parent.iterdir()))}")
    )
    return audit_in_place(clone, base)


def audit_in_place(project, base="HEAD~"):
    """Cheaper, since the unchanged objects are at hand."""
    return project.krepro("audit", "--no-data", "--since", base, "--json")


def lock_of(project):
    return project.workspace.lock(Folder.beside(K, ""))


@pytest.mark.parametrize(
    ("path", "is_checked"),
    [
        ("README.md", False),
        (".github/workflows/other.yml", False),
        ("rocke/k/notes.py", False),
        ("helpers/tolerances.py", True),
        ("data/expected.npy", True),
        ("helpers/.gitignore", False),
        ("rocke/k/linked.py", True),
        ("rocke/k/kernel.py", True),
        ("rocke/k/shipped.json", True),
    ],
)
def test_an_op_is_checked_when_a_file_changes_that_its_reference_may_read(twice, path, is_checked):
    (twice / OP / "linked.py").symlink_to("../../rocke/k/linked.py")
    twice.write("rocke/k/shipped.json", "2")
    twice.append("rocke/k/op.yaml", "descriptors: {files: [shipped.json]}\n")
    (twice / OP / "shipped.json").symlink_to("../../rocke/k/shipped.json")
    (twice / OP / "deep").mkdir()
    (twice / OP / "deep/loop").symlink_to("loop")
    (twice / OP / "deep/source.py").symlink_to("../../../rocke/k/kernel.py")
    twice.commit()
    twice.write(path, "# changed\n")
    workspace = twice.workspace
    states = [inspect_folder(workspace, one, with_data=False) for one in workspace.folders()]
    changes = find_changes(History(workspace), twice.sh("git rev-parse HEAD").out.strip(), states)
    assert [one.state.folder.op_path for one in changes] == [OP] * is_checked


def test_a_shared_file_makes_a_pinned_object_run_or_else_gives_a_warning(twice):
    folder = f"{OP}/gfx942"
    (built,) = twice.workspace.lock(Folder.beside(folder, "")).objects.values()
    pin = f"{{name: {built.name}, target: gfx942, sha256: '{built.sha256}', reason: it alternates}}"
    twice.append(f"{OP}/op.yaml", f"pinned: [{pin}]\n")
    twice.write("factor.txt", "2")
    factor = "int(open(__file__.replace('reference.py', '../../factor.txt')).read())"
    twice.edit(f"{OP}/reference.py", "2 * x", f"{factor} * x")
    twice.commit()
    twice.write("factor.txt", "3")
    assert "numerics-failed" in audit_in_place(twice, "HEAD").codes

    twice.sh(f"rm -r {folder} .dvc/cache")
    outcome = audit_in_place(twice, "HEAD")
    assert (outcome.code, outcome.codes) == (0, {"cannot-be-built", "not-reproducible"})


def test_an_object_that_cannot_be_run_fails_only_its_own_change(twice):
    twice.edit(f"{OP}/twice.hip", "{ y[", '{ asm volatile("ds_gws_barrier v0 gds"); y[')
    twice.regenerate()
    assert audit_in_place(twice, "HEAD").code == 1
    twice.commit()
    twice.write("LICENSE", "MIT")
    outcome = audit_in_place(twice, "HEAD")
    assert (outcome.code, outcome.codes) == (0, {"numerics-cannot-run"})


def test_a_shared_file_that_makes_a_case_too_large_to_run_fails(twice):
    twice.write("count.txt", "1")
    count = "int(open(__file__.replace('reference.py', '../../count.txt')).read())"
    twice.edit(f"{OP}/reference.py", "1, 1))],", f"1, 1))] * {count},")
    twice.commit()
    twice.write("count.txt", "5000")
    outcome = audit_in_place(twice, "HEAD")
    assert (outcome.code, outcome.codes) == (1, {"numerics-cannot-run"})


def test_a_deleted_op_makes_no_other_op_run(twice):
    twice.sh("rm -r rocke")
    outcome = audit_in_place(twice, "HEAD")
    assert outcome.code == 0 and outcome.json["changes"]["folders"] == []


def test_a_shallow_clone_is_told_to_fetch_the_history(twice, tmp_path):
    twice.sh("git branch base HEAD~")
    clone = twice.clone(tmp_path / "shallow", "--depth 1 --no-single-branch")
    said = clone.krepro("audit", "--no-data", "--since", "origin/base").err
    assert "no commit in common" in said and "git fetch --unshallow" in said


def test_an_unchanged_object_is_compiled_only_if_no_store_has_it(tiny):
    tiny.append("rocke/k/op.yaml", "  - {n: 7}\n")
    tiny.regenerate()
    tiny.commit()
    tiny.sh(f"rm -r {K} .dvc/cache")
    outcome = audit_in_place(tiny)
    assert outcome.code == 0 and outcome.codes == {"no-reference"} and not tiny.dirty()
    assert outcome.json["changes"]["rebuilt"] == [f"{K}/k7"]  # although the cache has it too


def other_bytes(project):
    forge(project, K, code={"k1": (project / K / "k5.hsaco").read_bytes()})


def an_input_left_out(project):
    inputs = lock_of(project).objects["k1"].inputs
    fewer = frozenset(one for one in inputs if "factor" not in one.path)
    forge(project, K, objects={"k1": {"inputs": fewer}})


def other_registers(project):
    (kernel,) = lock_of(project).objects["k1"].kernels
    forge(project, K, objects={"k1": {"kernels": (replace(kernel, vgprs=1),)}})


def a_false_spec_behind_an_earlier_release(project):
    quirks = frozenset({Quirk.CACHED_BY_IR})
    forge(project, K, objects={"k1": {"quirks": quirks, "spec": {"n": 1, "tile": 64}}})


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
        (
            an_input_left_out,
            "rebuild-differs",
            "/k1.hsaco",
            "leaves out the input rocke/k/factor",
        ),
        (other_registers, "rebuild-differs", "/k1.hsaco", "wrong about its kernels"),
        (a_false_spec_behind_an_earlier_release, "rebuild-not-checked", "/k1.hsaco", "earlier"),
        (another_pointer, "record-mismatch", ".dvc", "points at other files"),
        (another_manifest, "record-mismatch", ".lock.json", "manifest.json another digest"),
        (a_row_said_to_be_refused, "rebuild-differs", ".lock.json", "that row compiles"),
    ],
)
def test_a_forgery_that_git_alone_cannot_show_is_found(tiny, forgery, code, file, words):
    forgery(tiny)
    assert tiny.krepro("audit", "--no-data").code == 0
    outcome = audit_in_place(tiny)
    (error,) = (one for one in outcome.json["findings"] if one["severity"] == "error")
    assert (outcome.code, error["code"], error["path"]) == (1, code, K + file)
    assert words in error["message"]


def test_the_old_bytes_do_not_pass_for_a_new_source(tiny):
    forge(tiny, K, objects=edit_input(tiny, K, "rocke/k/factor.py", "VALUE = 2\n"))
    assert tiny.krepro("audit", "--no-data").code == 0
    assert audit_in_place(tiny).codes == {"rebuild-differs"}


def test_a_changed_reference_runs_the_unchanged_objects_even_if_no_shard_takes_them(twice):
    twice.edit("params.yaml", "architectures: []", "architectures: [gfx950]")
    twice.edit(f"{OP}/reference.py", "2 * x", "3 * x")
    twice.commit()
    outcome = audit_in_place(twice)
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
    assert ("cannot-be-built", f"{K}/k1.hsaco") in audit_in_place(tiny, "HEAD~2").findings
    tiny.edit("rocke/k/op.yaml", pin, "")
    tiny.commit()
    assert audit_in_place(tiny).codes == {"rebuild-differs"}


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
