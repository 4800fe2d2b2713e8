import shutil

import pytest

OP = "rocke/k"
K1 = f"{OP}/gfx942/k1.hsaco"


@pytest.fixture(scope="module")
def _with_history(_tiny, tmp_path_factory):
    """Return a workspace, and beside it an `old.hsaco` that only its history has."""
    project = _tiny.copy(tmp_path_factory.mktemp("moved") / "project")
    shutil.copy(project / K1, project / "../old.hsaco")
    project.write(f"{OP}/factor.py", "VALUE = 2\n")
    project.regenerate()
    project.commit()
    return project


@pytest.mark.parametrize(
    "setting",
    [
        "git config log.follow true",
        "echo '*.sha256 -diff' >> .gitattributes",
        "git config diff.noprefix true; git config color.ui always; git config log.showRoot false",
        "export GIT_DIR=.git GIT_INDEX_FILE=.git/index",
        "export GIT_DIR=$PWD/.git GIT_LITERAL_PATHSPECS=1",
    ],
)
def test_git_settings_do_not_hide_history(_with_history, setting, tmp_path):
    project = _with_history.copy(tmp_path / "repository/project")
    if "GIT_DIR" in setting:  # as in a hook, with the workspace in a sub-folder
        project.sh("mkdir inner && git mv rocke params.yaml workflow inner && git commit -qm in")
        project.sh("cd inner && git mv rocke/k/gfx942.sha256 x && git commit -qm out")
        project.sh("git revert --no-edit HEAD")
        outcome = project.sh(f"{setting}; cd inner; krepro trace k1")
        assert "Revert" not in outcome.out and "krepro tests: in" in outcome.out
    else:
        assert (
            "Add k" in project.sh(f"{setting}; krepro trace {_with_history / '../old.hsaco'}").out
        )


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"PATH": "/nowhere"}, "git is not on PATH"),
        ({"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}, "safe.directory"),
    ],
)
@pytest.mark.parametrize("command", ["trace ../old.hsaco", "trace k1", "rebuild k1", "diff HEAD"])
def test_a_git_failure_is_an_error(_with_history, command, variables, cause, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    outcome = _with_history.krepro(*command.split())
    assert outcome.code == 2 and cause in outcome.err
    assert _with_history.krepro("status").code == 0


def test_a_repository_that_has_lost_a_commit_is_an_error(tiny):
    head = tiny.sh("git rev-parse HEAD").out.strip()
    (tiny / f".git/objects/{head[:2]}/{head[2:]}").unlink()
    outcome = tiny.krepro("trace", "0" * 64)
    assert outcome.code == 2 and "bad object" in outcome.err


def test_a_work_tree_whose_repository_lies_elsewhere_has_its_history(tiny):
    tiny.sh("mv .git ../elsewhere.git")
    assert "Add k" in tiny.sh("GIT_DIR=../elsewhere.git GIT_WORK_TREE=. krepro trace k1").out
