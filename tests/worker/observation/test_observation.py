"""Check that all that a compile learns from the workspace is an input, and that nothing else is."""

import posixpath
import shutil

import pytest

from support import Project, counts, without_call
from support.tiny import add_builder, add_native, cold_objects, lock_of, locks, objects
from support.ways import WAYS, add_way

SECCOMP = 317


@pytest.mark.long
def test_every_way_of_reading_is_recorded_and_unrelated_files_are_not(empty, tmp_path, toolchain):
    ops = {name: add_way(empty, name) for name in WAYS}
    empty.edit("rocke/own_cache/op.yaml", "{n: 1}", "{n: [1, 2]}")
    assert empty.regenerate().warnings == []
    before = objects(empty)
    empty.commit()
    clone = empty.clone(tmp_path / "clone")
    assert clone.krepro("audit", "--no-data", "--json").findings == set()

    empty.write("README.md", "unrelated")
    empty.write("rocke/exists/notes.txt", "unrelated")
    empty.write("rocke/own_listing/__pycache__/kernel.cpython-311.pyc", "unrelated")
    add_builder(empty, "rocke/wave")
    assert empty.krepro("status", "--json").findings == {("never-built", "rocke/wave/gfx942")}
    shutil.rmtree(empty / "rocke/wave")

    for name, op in ops.items():
        WAYS[name].set(empty, op, 1)
    status = empty.krepro("status", "--json")
    changed = {posixpath.normpath(f"{op}/{WAYS[name].file}") for name, op in ops.items()}
    assert status.findings == {("stale-source", path) for path in changed}
    assert status.json["unchanged"] == 0
    assert "rocke/failed_import/tuned.py: has appeared" in empty.krepro("status").out

    empty.regenerate()
    after = objects(empty)
    assert after == cold_objects(empty, tmp_path / "cold")
    assert [name for name in before if before[name] == after[name]] == []
    assert empty.krepro("audit", "--rebuild", "all", "--json").findings == set()


def test_a_file_that_the_compile_creates_itself_is_not_an_input(empty, toolchain):
    body = (
        "import tempfile\n"
        "with tempfile.TemporaryDirectory(dir=HERE) as folder:\n"
        "    Path(folder, 'x').write_text('4')\n"
        "    open(HERE / 'log', 'a').write('ran')\n"
        "    return int(Path(folder, 'x').read_text())"
    )
    add_builder(empty, "rocke/k", body, rows=(1, 2))
    empty.regenerate()
    assert list(lock_of(empty, "rocke/k")["inputs"]) == ["rocke/k/kernel.py"]
    assert empty.krepro("status").code == 0


def test_an_input_that_changes_and_changes_back_fails_the_compile(empty, toolchain):
    empty.write("rocke/k/value", "1")
    body = (
        "with open(HERE / 'value', 'r+') as file:\n"
        "    for text in '21':\n"
        "        __import__('time').sleep(0.02), file.seek(0), file.write(text), file.flush()\n"
        "return 1"
    )
    add_builder(empty, "rocke/k", body)
    assert "rocke/k/value was edited during the compile" in empty.compile()["k1"].cause


def test_a_folder_that_a_link_brings_in_is_tracked_under_the_links_name(empty, tmp_path, toolchain):
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout/value").write_text("1")
    (empty / "third_party").symlink_to(tmp_path / "checkout")
    add_builder(
        empty, "rocke/k", "return int((HERE / '../../third_party/value').resolve().read_text())"
    )
    assert empty.regenerate().warnings == []
    assert str(tmp_path) not in (empty / "rocke/k/gfx942.lock.json").read_text()
    (tmp_path / "checkout/value").write_text("2")
    assert empty.krepro("status", "--json").findings == {("stale-source", "third_party/value")}


def test_the_rest_of_an_enclosing_repository_is_tracked_and_rebuilt(tmp_path, toolchain):
    project = Project.create(tmp_path / "repository/kernels")
    project.sh("mv .git .. && mkdir ../common && echo '.set VALUE, 1' > ../common/value.inc")
    add_native(project, "external/k", "k.s", '.include "value.inc"', "options: [-I../common]")
    project.regenerate()
    project.commit()
    assert project.krepro("pack").code == project.krepro("attest").code == 0
    assert project.krepro("audit", "--rebuild", "all", "--json").findings == set()
    project.write("../common/value.inc", ".set VALUE, 2\n")
    assert project.krepro("status", "--json").findings == {("stale-source", "../common/value.inc")}
    assert project.krepro("rebuild", "k").code == 0


def test_a_file_outside_the_workspace_is_hidden_and_reported(empty, tmp_path, toolchain):
    (tmp_path / "value").write_text("1")
    add_builder(empty, "rocke/k", f"return int(Path('{tmp_path}/value').read_text())")
    cause = empty.compile()["k1"].cause
    assert f"asked for {tmp_path}/value, but a compile sees nothing outside" in cause


@pytest.mark.long
def test_without_seccomp_an_object_is_marked_as_unobserved_and_is_not_cached(
    empty, tmp_path, toolchain
):
    op = add_way(empty, "options")
    other = empty.sources_at(tmp_path / "other")
    other.cache = empty.cache
    refused = empty.sh(f"{without_call(SECCOMP)} snakemake regen", check=False)
    assert refused.code == 1 and "KREPRO_ALLOW_UNOBSERVED=1" in refused.err
    empty.env["KREPRO_ALLOW_UNOBSERVED"] = "1"
    messages = empty.sh(f"{without_call(SECCOMP)} snakemake regen").err
    assert "was compiled unobserved, as seccomp was refused" in messages
    assert lock_of(empty, op)["objects"]["k"]["gap"] == "unobserved"
    status = empty.krepro("status", "--json")
    assert (status.code, status.codes) == (0, {"not-observed"})
    assert "as far as their inputs are known" in empty.krepro("status").out

    for project in (empty, other):
        WAYS["options"].set(project, op, 1)
    empty.sh(f"{without_call(SECCOMP)} snakemake regen")
    assert counts(other.regenerate()) == (1, 0, 0)
    assert objects(empty) == objects(other)
    empty.regenerate()
    assert locks(empty) == locks(other)


def test_a_machines_library_path_neither_reaches_a_lock_nor_hides_an_input(
    empty, monkeypatch, toolchain
):
    op = add_way(empty, "child")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{empty / op}:{empty / 'lib'}:.:")
    empty.regenerate()
    lock = lock_of(empty, op)
    assert list(lock["inputs"]) == [f"{op}/kernel.py", f"{op}/value"] and "folders" not in lock


def test_a_file_that_the_compile_looks_for_and_then_creates_becomes_an_input(empty, toolchain):
    body = (
        "import contextlib, py_compile\n"
        "py_compile.compile(HERE / 'kernel.py', doraise=True)\n"
        "with contextlib.suppress(FileExistsError), open(HERE / 'default', 'x') as file:\n"
        "    file.write('3')\n"
        "return int((HERE / 'default').read_text())"
    )
    add_builder(empty, "rocke/k", body)
    assert empty.regenerate().warnings == ["rocke/k made its own input rocke/k/default; commit it"]
    assert empty.krepro("status", "--json").codes == set()
    empty.write("rocke/k/default", "4")
    assert empty.krepro("status", "--json").findings == {("stale-source", "rocke/k/default")}


def test_a_link_into_a_library_is_an_input(empty, toolchain):
    for number in (1, 2):
        empty.write(f"third/v{number}.py", f"VALUE = {number}\n")
    digest = empty.krepro("toolchain", "digest", "third").out.strip()
    library = f"toolchain: {{rocke: {{path: third, sha256: '{digest}'}}}}\n"
    add_builder(empty, "rocke/k", "import variant\nreturn variant.VALUE", more=library)
    (empty / "rocke/k/variant.py").symlink_to("../../third/v1.py")
    empty.regenerate()
    empty.sh("ln -sf ../../third/v2.py rocke/k/variant.py")
    assert ("stale-source", "rocke/k/variant.py") in empty.krepro("status", "--json").findings
