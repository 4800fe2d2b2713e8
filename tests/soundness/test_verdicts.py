"""A verdict covers what it names, and a tool's failure is never an empty answer."""

import shutil
import socket

import pytest

from krepro.common import confinement
from support import CHECKOUT, REQUIREMENTS, without_call
from support.tiny import add_builder, objects

OP = "rocke/k"
K1 = f"{OP}/gfx942/k1.hsaco"
LANDLOCK = 444


@pytest.fixture(scope="module")
def _packed(_tiny, tmp_path_factory):
    project = _tiny.copy(tmp_path_factory.mktemp("packed") / "project")
    project.write(f"{OP}/rows.csv", "n\n9\n")
    project.write(f"{OP}/NOTICE", "Free.\n")
    project.append(f"{OP}/op.yaml", "  - {table: rows.csv}\nnotice: NOTICE\n")
    project.append(f"{OP}/factor.py", "try:\n    import tuned\nexcept ImportError:\n    pass\n")
    add_builder(project, "rocke/second")
    project.regenerate()
    project.krepro("pack")
    project.commit()
    return project


@pytest.fixture
def packed(_packed, tmp_path):
    return _packed.copy(tmp_path / "packed")


@pytest.mark.parametrize(
    "path", [f"{OP}/factor.py", REQUIREMENTS, f"{OP}/rows.csv", f"{OP}/NOTICE"]
)
def test_attest_needs_every_input_in_the_commit(packed, path):
    packed.sh(f"git rm -q --cached {path} && git commit -qm without")
    (finding,) = packed.krepro("attest", "--json").json["findings"]
    assert (finding["code"], finding["path"]) == ("input-untracked", path)
    packed.sh(finding["repair"])
    assert f"{path}: differs from HEAD" in packed.krepro("attest").err
    assert not (packed / "build/attestations").exists()
    packed.commit()
    assert packed.krepro("attest").code == 0


def test_attest_refuses_a_commit_that_has_more_than_the_tree(packed):
    packed.write(f"{OP}/tuned.py", "")
    packed.commit()
    (packed / OP / "tuned.py").unlink()
    assert f"{OP}/tuned.py: differs from HEAD" in packed.krepro("attest").err


def test_an_input_in_a_submodule_must_be_the_one_that_the_commit_names(packed, tmp_path):
    packed.sh(
        f"git init -q {tmp_path}/lib && cd {tmp_path}/lib && echo 1 > v && git add v && git commit -qm v"
    )
    packed.sh(f"git -c protocol.file.allow=always submodule add -q {tmp_path}/lib lib")
    packed.write(f"{OP}/factor.py", "VALUE = int(open('lib/v').read())\n")
    for number, code in ((1, 0), (2, 1)):
        packed.write("lib/v", f"{number}\n")
        packed.regenerate()
        packed.commit()
        packed.krepro("pack")
        assert packed.krepro("attest").code == code


def test_an_input_in_git_lfs_counts_as_committed_if_its_digest_is(packed, program):
    program("git-lfs")
    packed.sh(f"git lfs install --local && git lfs track {OP}/factor.py && git add --renormalize .")
    packed.commit()
    assert "git-lfs" in packed.sh(f"git show HEAD:{OP}/factor.py").out
    assert packed.krepro("attest").code == packed.krepro("rebuild", "k5", "--rev", "HEAD").code == 0
    packed.append(f"{OP}/factor.py", "# a remark\n")
    packed.regenerate()
    packed.sh(f"git commit -qm records {OP}/gfx942.*")
    assert f"{OP}/factor.py: differs from HEAD" in packed.krepro("attest").err


def test_publish_names_an_ignored_input_and_a_remote_that_git_clean_would_take(packed):
    packed.append(".gitignore", "factor.py\n")
    packed.sh(f"git rm -q --cached {OP}/factor.py {OP}/NOTICE")
    outcome = packed.krepro("publish", "--json")
    found = {(each["code"], each["path"], each["severity"]) for each in outcome.json["findings"]}
    assert outcome.code == 1 and found == {
        ("input-ignored", f"{OP}/factor.py", "error"),
        ("input-untracked", f"{OP}/NOTICE", "warning"),
        ("remote-inside", ".dvc-remote", "warning"),
    }
    for finding in outcome.json["findings"][1:]:
        packed.sh(finding["repair"])
    assert packed.krepro("publish", "--json").codes == {"remote-inside"}


def test_a_sparse_checkout_is_named_and_not_attested(packed):
    assert packed.dirty() == ""
    packed.sh(f"git sparse-checkout set workflow .dvc profiles {OP} && rm -rf rocke/second")
    assert packed.krepro("pack").code == 0
    for command in ("status", "gate", "audit", "check-shards"):
        assert "leaves out rocke/second" in packed.krepro(command).out
    outcome = packed.krepro("attest")
    assert outcome.code == 1 and "leaves out rocke/second" in outcome.err


def test_an_op_that_is_gone_from_the_tree_alone_is_not_attested(packed):
    shutil.rmtree(packed / "rocke/second")
    packed.krepro("pack")
    assert "rocke/second: is an op of HEAD" in packed.krepro("attest").err


def test_an_op_in_a_submodule_counts_and_is_missed_if_that_is_not_checked_out(packed):
    packed.sh("git rm -rq --cached rocke/second")
    packed.sh("cd rocke/second && git init -q && git add -A && git commit -qm op")
    packed.sh("git submodule add -q ./unused rocke/second && git submodule absorbgitdirs")
    packed.commit()
    assert packed.krepro("attest").code == 0
    assert packed.krepro("diff", "HEAD", "--json").json["added"] == 0
    packed.sh("git submodule deinit -q -f rocke/second")
    packed.krepro("pack")
    assert packed.krepro("status", "--json").findings == {("sparse-checkout", "rocke/second")}
    assert "is a submodule that is not checked out" in packed.krepro("attest").err


def test_named_attestations_must_exist(packed):
    outcome = packed.krepro("audit", "--attestations", "/no/such/folder", "--json")
    assert (outcome.code, outcome.codes) == (1, {"attestation-missing"})
    assert packed.krepro("audit", "--no-data", "--attestations", "x").code == 2


def test_rebuilding_a_folder_compares_its_files(tiny):
    tiny.flip(K1)
    tiny.write(f"{OP}/gfx942/extra", "")
    outcome = tiny.krepro("rebuild", f"{OP}/gfx942", "--json")
    assert outcome.code == 1
    assert [each["label"] for each in outcome.json["mismatches"]] == [f"{OP}/gfx942/extra", K1]
    assert tiny.krepro("rebuild", f"{OP}/gfx942", "--rev", "HEAD").code == 1
    shutil.rmtree(tiny / OP / "gfx942")
    assert "only its lock's digests were compared" in tiny.krepro("rebuild", f"{OP}/gfx942").err


def test_a_diff_says_that_its_later_side_is_stale(tiny):
    assert tiny.krepro("diff", "HEAD", "--json").json["warnings"] == []
    tiny.write(f"{OP}/factor.py", "VALUE = 2\n")
    for layout in ("terminal", "markdown", "csv", "json"):
        assert "is stale" in tiny.krepro("diff", "HEAD", "--format", layout).text
    tiny.commit()
    tiny.sh("git checkout -q HEAD~1")
    assert "is stale" in tiny.krepro("diff", "HEAD", "main").out
    assert "is stale" not in tiny.krepro("diff", "main", "HEAD").out


@pytest.fixture(scope="module")
def _moved_on(_tiny, tmp_path_factory):
    """`old.hsaco`, beside the workspace, is only in its history."""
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
def test_gits_settings_hide_no_history(_moved_on, setting, tmp_path):
    project = _moved_on.copy(tmp_path / "repository/project")
    if "GIT_DIR" in setting:  # as in a hook, with the workspace in a sub-folder
        project.sh("mkdir inner && git mv rocke params.yaml workflow inner && git commit -qm in")
        project.sh("cd inner && git mv rocke/k/gfx942.sha256 x && git commit -qm out")
        project.sh("git revert --no-edit HEAD")
        outcome = project.sh(f"{setting}; cd inner; krepro trace k1")
        assert "Revert" not in outcome.out and "krepro tests: in" in outcome.out
    else:
        assert "Add k" in project.sh(f"{setting}; krepro trace {_moved_on / '../old.hsaco'}").out


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"PATH": "/nowhere"}, "git is not on PATH"),
        ({"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}, "safe.directory"),
    ],
)
@pytest.mark.parametrize("command", ["trace ../old.hsaco", "trace k1", "rebuild k1", "diff HEAD"])
def test_a_git_that_fails_is_an_error(_moved_on, command, variables, cause, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    outcome = _moved_on.krepro(*command.split())
    assert outcome.code == 2 and cause in outcome.err
    assert _moved_on.krepro("status").code == 0


def test_a_repository_that_has_lost_a_commit_is_an_error(tiny):
    head = tiny.sh("git rev-parse HEAD").out.strip()
    (tiny / f".git/objects/{head[:2]}/{head[2:]}").unlink()
    outcome = tiny.krepro("trace", "0" * 64)
    assert outcome.code == 2 and "bad object" in outcome.err


def test_a_work_tree_whose_repository_lies_elsewhere_has_its_history(tiny):
    tiny.sh("mv .git ../elsewhere.git")
    assert "Add k" in tiny.sh("GIT_DIR=../elsewhere.git GIT_WORK_TREE=. krepro trace k1").out


def test_a_rebuild_can_neither_write_outside_nor_connect(tiny, tmp_path):
    if confinement.shortfall():
        pytest.skip(f"needs Landlock: {confinement.shortfall()}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempts = [
            f"open('{tmp_path}/left', 'w')",
            f"os.truncate('{tmp_path}/precious', 0)",
            f"os.system('echo >> {tmp_path}/precious')",
            f"socket.create_connection({server.getsockname()})",
        ]
        tries = "".join(f"with suppress(OSError):\n    {each}\n" for each in attempts)
        tiny.append(
            f"{OP}/factor.py", f"import os, socket\nfrom contextlib import suppress\n{tries}"
        )
        tiny.regenerate()
        tiny.commit()
        server.settimeout(0)
        for _ in objects(tiny):
            server.accept()[0].close()
        (tmp_path / "left").unlink()
        (tmp_path / "precious").write_text("keep")

        outcome = tiny.krepro("rebuild", "k1")
        assert (outcome.code, outcome.err) == (0, "")
        assert not (tmp_path / "left").exists() and (tmp_path / "precious").read_text() == "keep"
        with pytest.raises(BlockingIOError):
            server.accept()
        assert "nothing confined it" in tiny.sh(f"{without_call(LANDLOCK)} krepro rebuild k1").err
        assert (tmp_path / "left").exists()


def test_history_is_rebuilt_by_its_own_recipe_after_the_recipe_has_moved(tiny, tmp_path):
    shutil.copytree(CHECKOUT / "workflow", tiny / "../later/workflow")
    package = "../later/workflow/krepro"
    tiny.edit(f"{package}/producers/rocke.py", "    keys=", "    recipe_version=2,\n    keys=")
    adapter = f"{package}/worker/adapters/rocke.py"
    tiny.edit(adapter, "    def prepare", "    recipe_versions = (1, 2)\n\n    def prepare")
    tiny.edit(
        adapter, "in kernel.options]", 'in kernel.options] + ["-O0"] * (self.recipe_version > 1)'
    )
    tiny.env["PYTHONPATH"] = str(tmp_path / "later/workflow")
    old = shutil.copy(tiny / K1, tmp_path / "old.hsaco")
    assert "the recipe went from rocke 1 to rocke 2" in tiny.sh("snakemake regen").err
    tiny.commit()
    assert (tiny / K1).read_bytes() != old.read_bytes()
    for what in (old, K1):
        assert "identical" in tiny.sh(f"krepro rebuild {what}").out
    assert "upgrade krepro" in tiny.krepro("rebuild", K1).err
