"""Check that each fault in a folder's records gets its finding, and a regeneration fixes it."""

import shutil

import pytest

from krepro.model import manifest
from krepro.model.folder import Folder
from krepro.regen.swap import NewFolder, swap

FOLDER = Folder("rocke/k", "gfx942")


def findings(project):
    return project.krepro("audit", "--json").findings


@pytest.mark.parametrize("path", FOLDER.records)
@pytest.mark.parametrize(
    ("content", "code"), [(None, "record-missing"), ("{", "record-unreadable")]
)
def test_a_lost_or_broken_record(tiny, path, content, code):
    (tiny / path).unlink()
    if content:
        tiny.write(path, content)
    assert findings(tiny) == {(code, path)}
    tiny.regenerate()
    assert findings(tiny) == set() and tiny.dirty() == ""


def test_a_folder_that_no_op_declares(tiny):
    shutil.copytree(tiny / "rocke/k", tiny / "rocke/gone", ignore=shutil.ignore_patterns("op.yaml"))
    assert findings(tiny) == {("orphan", "rocke/gone/gfx942")}
    tiny.regenerate()
    assert findings(tiny) == set()


def test_a_manifest_that_has_its_digest_but_says_something_else(tiny, monkeypatch):
    workspace = tiny.workspace
    lock = workspace.lock(FOLDER)
    code = {name: workspace.read(f"{FOLDER.path}/{name}.hsaco") for name in lock.objects}
    wrong = workspace.read(f"{FOLDER.path}/manifest.json").replace(
        b'"priority": 0', b'"priority": 1'
    )
    with monkeypatch.context() as patch:
        patch.setattr(manifest, "write", lambda *_: wrong)
        swap(
            workspace,
            [NewFolder(workspace.ops["rocke/k"], "gfx942", lock.recipe, lock.objects, code)],
            [],
        )
    assert findings(tiny) == {("record-mismatch", f"{FOLDER.path}/manifest.json")}
    tiny.regenerate()
    assert findings(tiny) == set() and tiny.dirty() == ""
