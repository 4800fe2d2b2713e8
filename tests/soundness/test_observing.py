"""Whatever a compile learns from the workspace is an input, and nothing else is."""

import posixpath
import shutil
import subprocess

import pytest

from krepro.formats import elf
from support import CHECKOUT, SCALE, Project, counts, without_call
from support.tiny import add_builder, add_native, cold_objects, lock_of, objects
from support.ways import WAYS, add_way

SECCOMP = 317
WALKS = """\
import glob, importlib.resources, inspect, os, pkgutil, traceback
found = [*(HERE / 'data').resolve().rglob('t.txt'), *HERE.glob('data/*/*.txt')]
found += map(Path, glob.glob(f'{HERE}/data/**/*.txt', recursive=True))
found += [importlib.resources.files('package') / 't.txt']
list(os.walk(HERE / 'data')), pkgutil.get_data('package', 't.txt'), traceback.format_stack()
return len(inspect.getsource(value)) + sum(len(path.read_text()) for path in found)"""

pytestmark = pytest.mark.usefixtures("toolchain")


def locks(project):
    return {
        path.relative_to(project.root): path.read_text()
        for path in project.root.glob("*/*/*.lock.json")
    }


def test_every_way_of_reading_is_seen_and_nothing_else(empty, tmp_path):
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


@pytest.mark.parametrize("version", ["3.12", "3.13"])
def test_a_lock_is_the_same_on_another_python(empty, optional_part, version, tmp_path):
    python = optional_part(f"../*-python{version}/bin/python", f"python={version}")
    empty.add_op(SCALE)
    for name in ("failed_import", "failed_package", "shadowed_library", "glob", "sqlite", "link"):
        add_way(empty, name)
    late = "import copy, datetime, decimal, statistics\ndatetime.datetime.strptime('1', '%d')\nreturn 1"
    add_builder(empty, "rocke/late", late, more="import_path: [..]\n")
    add_builder(empty, "rocke/walks", WALKS)
    for name in ("data/a/t.txt", "data/b/u.txt", "package/__init__.py", "package/t.txt"):
        empty.write(f"rocke/walks/{name}", "")
    other = empty.sources_at(tmp_path / "other")
    empty.regenerate(targets=["gfx942"])

    toolchains = python.parents[1] / "toolchains"
    install = (
        "import sys; sys.executable = sys.argv[1]\n"
        "from krepro.cli.main import main; sys.exit(main(['toolchain', 'install']))"
    )
    other.sh(f'python -c "{install}" {python}', KREPRO_TOOLCHAIN_DIR=str(toolchains))
    assert list(toolchains.glob(f"*/lib/python{version}"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KREPRO_TOOLCHAIN_DIR", str(toolchains))
        other.regenerate(targets=["gfx942"])
    assert locks(other) == locks(empty)


def test_a_listing_is_sorted_and_whole_however_long(empty):
    names = [f"{number * 7919 % 3000:04}_{'x' * 40}" for number in range(3000)]
    for name in names:
        empty.write(f"rocke/k/many/{name}", "")
    body = "import os\nnames = os.listdir(HERE / 'many')\nassert names == sorted(set(names))\n"
    add_builder(empty, "rocke/k", body + "assert len(names) == 3000\nreturn 1")
    empty.regenerate()
    assert lock_of(empty, "rocke/k")["listings"] == {"rocke/k/many": sorted(names)}


def test_a_file_that_the_compile_makes_itself_is_no_input(empty):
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


def test_an_input_that_changes_and_changes_back_fails_the_compile(empty):
    empty.write("rocke/k/value", "1")
    body = (
        "with open(HERE / 'value', 'r+') as file:\n"
        "    for text in '21':\n"
        "        __import__('time').sleep(0.02), file.seek(0), file.write(text), file.flush()\n"
        "return 1"
    )
    add_builder(empty, "rocke/k", body)
    assert "rocke/k/value was edited during the compile" in empty.compile()["k1"].cause


def test_a_folder_that_a_link_brings_in_is_tracked_under_the_links_name(empty, tmp_path):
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


def test_the_rest_of_an_enclosing_repository_is_tracked_and_rebuilt(tmp_path):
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


def test_a_read_from_outside_is_marked_and_never_taken_from_a_cache(empty, tmp_path):
    (tmp_path / "value").write_text("1")
    add_builder(empty, "rocke/k", f"return int(Path('{tmp_path}/value').read_text())")
    assert "outside the workspace" in empty.regenerate().warnings[0]
    status = empty.krepro("status", "--json")
    assert (status.code, status.codes) == (0, {"outside-input"})
    (tmp_path / "value").write_text("2")
    empty.regenerate()
    assert objects(empty) == cold_objects(empty, tmp_path / "cold")


def test_where_observing_is_refused_the_result_never_passes_for_an_observed_one(empty, tmp_path):
    op = add_way(empty, "options")
    other = empty.sources_at(tmp_path / "other")
    other.cache = empty.cache
    said = empty.sh(f"{without_call(SECCOMP)} snakemake regen").err
    assert "was compiled unobserved, as seccomp was refused" in said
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


def test_the_rebuild_audit_does_not_lean_on_the_recorded_inputs(empty):
    add_builder(empty, "rocke/k", "return int((HERE / '../../flag').exists())")
    empty.sh(f"{without_call(SECCOMP)} snakemake regen")
    assert empty.krepro("audit", "--rebuild", "all").code == 0
    empty.write("flag", "")
    assert "rebuild-differs" in empty.krepro("audit", "--rebuild", "all", "--json").codes


def test_debug_builds_name_their_sources_and_no_place(empty, tmp_path):
    empty.add_op(SCALE)
    empty.append(f"{SCALE}/op.yaml", "environment: {FLYDSL_DEBUG_ENABLE_DEBUG_INFO: 1}\n")
    sources = {"k.hip": "#define VALUE 1", "k.s": ".set VALUE, 1", "k.S": "#define VALUE 1"}
    for number, (source, head) in enumerate(sources.items()):
        add_native(empty, f"external/n{number}", source, head, "options: [-g]")
    empty.regenerate(targets=["gfx942"])
    for name, content in objects(empty).items():
        assert ".debug_line" in elf.read(content).named_sections()
        assert posixpath.dirname(posixpath.dirname(name)).encode() in content
        for place in (tmp_path, CHECKOUT, "/tmp", "site-packages"):
            assert str(place).encode() not in content
    assert empty.krepro("audit", "--arch", "gfx942", "--rebuild", "all", "--json").findings == set()

    # The lines move, so the stored bytes will not do.
    before = objects(empty)
    empty.edit(f"{SCALE}/kernel.py", "from dataclasses", "# a remark\nfrom dataclasses")
    empty.edit("external/n0/k.hip", "#define", "// a remark\n#define")
    assert counts(empty.regenerate(targets=["gfx942"])) == (3, 0, 2)
    assert sum(content != before[name] for name, content in objects(empty).items()) == 3


def test_a_rocm_on_the_host_is_not_read(empty, tmp_path):
    if subprocess.run("unshare --mount true", shell=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    add_builder(empty, "rocke/k")
    add_native(empty, "external/k", "k.hip", "#define VALUE 1")
    rocm = "mkdir -p /opt/rocm/bin && echo HIP_VERSION_MAJOR=6 > /opt/rocm/bin/.hipVersion"
    empty.sh(f"unshare --mount sh -c 'mount -t tmpfs tmpfs /opt && {rocm} && snakemake regen'")
    assert empty.krepro("status", "--json").findings == set()


def test_a_machines_library_path_neither_reaches_a_lock_nor_hides_an_input(empty, monkeypatch):
    op = add_way(empty, "child")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{empty / op}:{empty / 'lib'}:.:")
    empty.regenerate()
    lock = lock_of(empty, op)
    assert list(lock["inputs"]) == [f"{op}/kernel.py", f"{op}/value"] and "folders" not in lock


def test_a_file_that_the_compile_looks_for_and_then_makes_becomes_an_input(empty):
    body = (
        "import contextlib, py_compile\n"
        "py_compile.compile(HERE / 'kernel.py', doraise=True)\n"
        "with contextlib.suppress(FileExistsError), open(HERE / 'default', 'x') as file:\n"
        "    file.write('3')\n"
        "return int((HERE / 'default').read_text())"
    )
    add_builder(empty, "rocke/k", body)
    assert empty.regenerate().warnings == ["rocke/k made its own input rocke/k/default; commit it"]
    assert empty.krepro("status", "--json").codes == {"created-input"}
    empty.regenerate()
    assert empty.krepro("status", "--json").codes == set()
    empty.write("rocke/k/default", "4")
    assert empty.krepro("status", "--json").findings == {("stale-source", "rocke/k/default")}


def test_what_a_builder_writes_for_the_assembler_is_not_served_from_the_cache(empty):
    body = "import os, tempfile\nos.chdir(tempfile.mkdtemp())\nPath('g.inc').write_text('s_nop 1')"
    add_builder(empty, "rocke/k", f"{body}\nreturn 1")
    include = 'call void asm sideeffect \\".include \\\\22g.inc\\\\22\\", \\"\\"() store i32'
    empty.edit("rocke/k/kernel.py", "store i32", include)
    empty.regenerate()
    before = objects(empty)
    empty.edit("rocke/k/kernel.py", "s_nop 1", "s_nop 2")
    empty.regenerate()
    assert objects(empty) != before


def test_a_link_into_a_library_is_an_input(empty):
    for number in (1, 2):
        empty.write(f"third/v{number}.py", f"VALUE = {number}\n")
    digest = empty.krepro("toolchain", "digest", "third").out.strip()
    library = f"toolchain: {{rocke: {{path: third, sha256: '{digest}'}}}}\n"
    add_builder(empty, "rocke/k", "import variant\nreturn variant.VALUE", more=library)
    (empty / "rocke/k/variant.py").symlink_to("../../third/v1.py")
    empty.regenerate()
    empty.sh("ln -sf ../../third/v2.py rocke/k/variant.py")
    assert ("stale-source", "rocke/k/variant.py") in empty.krepro("status", "--json").findings


def test_the_rebuild_audit_may_have_its_temporary_folder_in_the_workspace(tiny):
    tiny.sh("mkdir tmp && TMPDIR=$PWD/tmp krepro audit --rebuild 1")
