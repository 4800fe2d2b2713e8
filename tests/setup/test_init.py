import shutil

import pytest

from support import Project


@pytest.mark.long
def test_a_sub_folder_of_a_dvc_repository_keeps_what_was_there(tmp_path, toolchain):
    (tmp_path / "theirs").mkdir()
    repository = Project(tmp_path / "theirs")
    repository.write("data.bin", "theirs")
    repository.write("params.yaml", "learning_rate: 0.1\n")
    repository.sh(
        "git init -q && dvc init -q && dvc remote add -d main ../main && dvc add -q data.bin"
    )
    repository.commit()
    config = (repository / ".dvc/config").read_text()
    assert "overwrites nothing" in repository.krepro("init", ".").err
    assert repository.krepro("init", "gpu/kernels", "--remote", tmp_path / "shared").code == 0

    workspace = Project(repository / "gpu/kernels")
    workspace.env = repository.env
    shutil.rmtree(workspace / "flydsl")
    workspace.sh("snakemake")
    assert repository.dirty() == " M .dvc/config\n?? gpu/\n"
    assert (repository / ".dvc/config").read_text().startswith(config)
    repository.commit("Add kernels")
    assert workspace.krepro("publish", cwd="rocke/add").code == 0
    assert workspace.krepro("audit", "--remote", cwd="rocke/add").code == 0
    assert "Add kernels" in workspace.krepro("trace", "gfx950/add_t64").out
    assert workspace.krepro("rebuild", "gfx950/add_t64").code == 0
    assert (tmp_path / "shared/files").exists() and not (tmp_path / "main").exists()


@pytest.mark.slow
def test_an_empty_workspace_says_what_to_do_next(tmp_path):
    assert Project(tmp_path).krepro("init", "new", "--empty").code == 0
    assert "There is no op yet" in Project(tmp_path / "new").sh("snakemake").out


def test_a_repository_with_only_s3_remotes_gets_no_other(tmp_path, upstream):
    repository = Project(tmp_path / "theirs")
    config = "[core]\n    remote = storage\n['remote \"storage\"']\n    url = s3://bucket/path\n"
    repository.write(".dvc/config", config)
    repository.write(".dvc/.gitignore", "/tmp\n/cache\n")
    repository.sh("git init -q")
    assert "only S3 remotes" in repository.krepro("init", "kernels", "--remote", "/shared").err
    assert repository.krepro("init", "kernels", "--empty").code == 0
    assert repository.krepro("adopt", upstream.root, cwd="kernels").code == 0
    assert "remote: storage" in (repository / "kernels/external/norm/gfx942.dvc").read_text()
    assert (repository / ".dvc/config").read_text() == config
    repository.edit("kernels/params.yaml", '"storage"', '"golden"')
    repository.krepro("init", "kernels", "--empty")
    assert "golden" in (repository / "kernels/params.yaml").read_text()


def test_no_workspace_is_created_among_the_ops_of_another(tiny):
    outcome = tiny.krepro("init", tiny / "rocke/k", "--ci")
    assert outcome.code == 2 and "keeps its ops" in outcome.err and not tiny.dirty()


def test_a_new_workspace_does_not_get_the_licence_of_this_one(tmp_path):
    assert Project(tmp_path).krepro("init", "new", "--empty").code == 0
    assert Project(tmp_path / "new").workspace.params.license is None
