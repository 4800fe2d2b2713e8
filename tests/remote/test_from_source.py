"""Check `publish --from-source` as a publishing job runs it: in a clone with no data and no cache."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from krepro.model.finding import Code
from krepro.model.folder import Folder
from krepro.model.progress import ignore_progress
from krepro.provenance.recompile import CompileConditions
from krepro.provenance.revisions import History
from krepro.remote.source_build import source_build
from krepro.toolchain import numerics_tools
from krepro.workspace.folder_state import inspect_folder
from support import Project, counts
from support.forgery import edit_input, forge
from support.kernels import OP
from support.tiny import add_builder

K, TWICE = "rocke/k/gfx942", f"{OP}/gfx942"
SEES_NO_SECRET = """
import os
assert "AWS_SECRET_ACCESS_KEY" not in os.environ
try:
    open({settings!r}).close()
except OSError:
    pass
else:
    raise AssertionError("DVC's local settings can be read")
"""


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return Project(tmp_path / "store")


def share(project, store):
    project.edit(".dvc/config", "../.git/krepro/remote", str(store.root))
    project.commit("Share")
    return project


def new_clone(project):
    return project.clone(
        project.root.with_name(f"clone-{len(list(project.root.parent.iterdir()))}")
    )


def publish(project, *flags):
    return new_clone(project).krepro("publish", "--from-source", "--skip-lint", "--json", *flags)


def test_it_builds_once_with_the_secrets_hidden_and_fills_the_cache_for_another_checkout(
    twice, store
):
    runner = new_clone(share(twice, store))
    runner.env["AWS_SECRET_ACCESS_KEY"] = "a secret"
    runner.write(".dvc/config.local", "# a secret\n")
    runner.append(
        f"{OP}/reference.py", SEES_NO_SECRET.format(settings=f"{runner.root}/.dvc/config.local")
    )
    runner.commit()
    first = runner.krepro("publish", "--from-source", "--json").json
    assert first["ok"] and first["uploaded"] == [K, TWICE] and len(first["compiled"]) == 3
    assert (first["passed_lint"], first["passed_numerics"]) == (3, 1) and not runner.dirty()
    assert twice.krepro("audit", "--remote").code == 0
    stored = store.tree("files")
    second = publish(twice).json
    assert (second["ok"], second["folders"], second["compiled"]) == (True, 2, [])
    assert store.tree("files") == stored

    other = new_clone(runner)
    other.cache = runner.cache
    assert counts(other.regenerate()) == (0, 3, 0)
    assert other.krepro("lint", "--json").json["cached"] == 3
    assert other.krepro("numerics", "--ops", "twice", "--json").json["cached"] == 1


@pytest.mark.long
def test_after_several_unpublished_commits_only_their_objects_are_compiled(tiny, store):
    assert (
        share(tiny, store)
        .krepro("publish", "--from-source", "--skip-lint", "--json")
        .json["compiled"]
    )
    for row in (7, 8):
        tiny.append("rocke/k/op.yaml", f"  - {{n: {row}}}\n")
        tiny.regenerate()
        tiny.commit()
    assert publish(tiny).json["compiled"] == [f"{K}/k7", f"{K}/k8"]

    store.write(tiny.blob_of(f"{K}/k5.hsaco"), "rot")
    assert publish(tiny).json["compiled"] == [f"{K}/k5"]
    assert tiny.krepro("audit", "--remote").code == 0


def test_a_folder_with_a_false_digest_is_not_uploaded_but_the_others_are(twice, store):
    forge(share(twice, store), K, code={"k1": (twice / K / "k5.hsaco").read_bytes()})
    outcome = publish(twice, "--skip-numerics")
    assert (outcome.code, outcome.findings) == (1, {("rebuild-differs", f"{K}/k1.hsaco")})
    assert outcome.json["uploaded"] == [TWICE] and len(store.tree("files")) == 3


def test_a_new_source_can_borrow_neither_the_listing_nor_the_bytes_of_a_published_version(
    tiny, store
):
    share(tiny, store).sh(f"cp -r .dvc/cache/files '{store.root}'")
    stored, published = store.tree("files"), tiny.workspace.lock(Folder.beside(K, ""))
    new_source = edit_input(tiny, K, "rocke/k/factor.py", "VALUE = 2\n")
    forge(tiny, K, objects=new_source, contents=published.contents)
    assert tiny.krepro("publish", "--rev", "HEAD", "--json").codes == {"record-mismatch"}
    assert publish(tiny).codes == {"record-mismatch"}
    forge(tiny, K, contents=published.contents, manifest_sha256=published.manifest_sha256)
    assert publish(tiny).codes == {"record-mismatch"}
    forge(tiny, K)
    assert publish(tiny).codes == {"rebuild-differs"}
    assert store.tree("files") == stored


def test_an_object_that_disagrees_with_its_reference_is_not_uploaded(twice, store):
    twice.edit(f"{OP}/reference.py", "2 * x", "3 * x")
    outcome = publish(share(twice, store), "--ops", "twice")
    assert (outcome.code, outcome.codes, store.tree("files")) == (1, {"numerics-failed"}, {})


def test_a_kept_object_with_no_row_does_not_pass_numerics_unseen(twice):
    workspace = twice.workspace
    state = inspect_folder(workspace, Folder.beside(TWICE, ""))
    (built,) = state.lock.objects.values()
    kept = replace(built, name="kept", file="kept.hsaco", is_kept=True)
    state = replace(state, lock=replace(state.lock, objects={"kept": kept}))
    locks = {state.folder: state.lock}
    with source_build(History(workspace), None, locks, CompileConditions()) as build:
        (finding,) = build.check_numerics(state, {"kept"}, ignore_progress).findings
    assert finding.code is Code.NUMERICS_NOT_RUN


@pytest.mark.long
def test_a_new_runner_keeps_the_interpreter_for_its_confined_workers(
    twice, store, tmp_path, monkeypatch
):
    monkeypatch.setattr(numerics_tools, "toolchains_folder", lambda: tmp_path)
    assert publish(share(twice, store), "--ops", "twice").json["passed_numerics"] == 1
    assert len(twice.tree(tmp_path / "engines")) == 1


def test_it_refuses_what_would_pass_in_vain(tiny, store):
    assert "nobody else could pull" in tiny.krepro("publish", "--from-source").err
    shutil.rmtree(store.root)
    assert "does not exist" in share(tiny, store).krepro("publish", "--from-source").err
    store.root.mkdir()
    tiny.write("rocke/k/factor.py", "VALUE = 2\n")
    assert tiny.krepro("publish", "--from-source", "--json").codes == {"stale-source"}
    tiny.regenerate()
    assert "is not as HEAD has it" in tiny.krepro("publish", "--from-source").out
    assert store.tree("files") == {}


def test_an_imported_object_is_never_built_but_is_taken_from_the_remote(adopted, store):
    assert publish(share(adopted, store)).codes == {"cannot-be-built"}
    assert adopted.krepro("publish", "--from-source", "--skip-lint").code == 0
    stored = store.tree("files")
    store.sh("rm files/md5/*/*.dir")
    assert publish(adopted).code == 0 and store.tree("files") == stored


@pytest.mark.long
def test_two_runs_overlap_in_a_workspace_that_imports_from_above_its_root(
    tmp_path, store, toolchain
):
    top = Project(tmp_path / "top")
    top.write("helpers/factor.py", "VALUE = 1\n")
    top.sh("git init -q")
    top.krepro("init", "gpu", "--empty", "--remote", store.root)
    workspace = Project(top / "gpu")
    workspace.cache = top.cache
    body = "from factor import VALUE\nreturn VALUE"
    add_builder(workspace, "rocke/k", body, more="import_path: [../../../helpers]\n")
    runners = []
    for row in (2, 3):
        workspace.append("rocke/k/op.yaml", f"  - {{n: {row}}}\n")
        workspace.regenerate()
        top.commit()
        runners.append(new_clone(top))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda one: one.sh("cd gpu && krepro publish --from-source"), runners))
    assert workspace.krepro("audit", "--remote", "--commits", "2").code == 0
    assert new_clone(top).krepro("audit", "--no-data", "--since", "HEAD~", cwd="gpu").code == 0
