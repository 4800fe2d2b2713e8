import shutil

import pytest

from support import Project


@pytest.mark.long
def test_a_sub_folder_of_a_dvc_repository_keeps_what_was_there(tmp_path, toolchain):
    (tmp_path / "theirs").mkdir()
    theirs = Project(tmp_path / "theirs")
    theirs.write("data.bin", "theirs")
    theirs.write("params.yaml", "learning_rate: 0.1\n")
    theirs.sh("git init -q && dvc init -q && dvc remote add -d main ../main && dvc add -q data.bin")
    theirs.commit()
    config = (theirs / ".dvc/config").read_text()
    assert "overwrites nothing" in theirs.krepro("init", ".").err
    assert theirs.krepro("init", "gpu/kernels", "--remote", tmp_path / "shared").code == 0

    workspace = Project(theirs / "gpu/kernels")
    workspace.env = theirs.env
    shutil.rmtree(workspace / "flydsl")
    workspace.sh("snakemake")
    assert theirs.dirty() == " M .dvc/config\n?? gpu/\n"
    assert (theirs / ".dvc/config").read_text().startswith(config)
    theirs.commit("Add kernels")
    assert workspace.krepro("publish", cwd="rocke/add").code == 0
    assert workspace.krepro("audit", "--remote", cwd="rocke/add").code == 0
    assert "Add kernels" in workspace.krepro("trace", "gfx950/add_t64").out
    assert workspace.krepro("rebuild", "gfx950/add_t64").code == 0
    assert (tmp_path / "shared/files").exists() and not (tmp_path / "main").exists()


def test_an_empty_workspace_says_what_to_do_next(tmp_path):
    assert Project(tmp_path).krepro("init", "new", "--empty").code == 0
    assert "There is no op yet" in Project(tmp_path / "new").sh("snakemake").out


def test_a_repository_with_only_s3_remotes_gets_no_other(tmp_path, upstream):
    theirs = Project(tmp_path / "theirs")
    config = "[core]\n    remote = storage\n['remote \"storage\"']\n    url = s3://bucket/path\n"
    theirs.write(".dvc/config", config)
    theirs.write(".dvc/.gitignore", "/tmp\n/cache\n")
    theirs.sh("git init -q")
    assert "only S3 remotes" in theirs.krepro("init", "kernels", "--remote", "/shared").err
    assert theirs.krepro("init", "kernels", "--empty").code == 0
    assert theirs.krepro("adopt", upstream.root, cwd="kernels").code == 0
    assert "remote: storage" in (theirs / "kernels/external/norm/gfx942.dvc").read_text()
    assert (theirs / ".dvc/config").read_text() == config
    theirs.edit("kernels/params.yaml", '"storage"', '"golden"')
    theirs.krepro("init", "kernels", "--empty")
    assert "golden" in (theirs / "kernels/params.yaml").read_text()


def test_no_workspace_is_made_among_anothers_ops(tiny):
    outcome = tiny.krepro("init", tiny / "rocke/k", "--ci")
    assert outcome.code == 2 and "keeps its ops" in outcome.err and not tiny.dirty()
