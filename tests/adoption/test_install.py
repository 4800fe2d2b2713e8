"""krepro as its users get it: installed away from this checkout, in a workspace of their own."""

import re
import shutil
import subprocess

import pytest

from support import CHECKOUT, SHARDS, Project


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_installed_krepro_runs_the_main_job_in_a_new_workspace(kind, tmp_path, toolchain):
    source = Project(tmp_path / "source")
    listed = subprocess.check_output(
        "git ls-files -co --exclude-standard".split(), cwd=CHECKOUT, text=True
    )
    for name in filter(lambda name: (CHECKOUT / name).is_file(), listed.splitlines()):
        source.write(name, (CHECKOUT / name).read_bytes())
    source.sh("git init -q")
    source.commit()
    if kind == "wheel":
        source.sh("uv build --quiet --wheel --out-dir ..")
    package = next(tmp_path.glob("*.whl")) if kind == "wheel" else f"git+file://{source.root}"
    pins = re.findall(
        r"(?m)^(\S+==.*?) \\$", (CHECKOUT / "workflow/envs/pipeline.lock").read_text()
    )
    (tmp_path / "pins.txt").write_text("\n".join(pins))
    home = Project(tmp_path)
    home.sh(f"uv venv -q clean && uv pip install -q --python clean -c pins.txt '{package}'")
    shutil.rmtree(source.root)

    alone = {"PATH": f"{tmp_path}/clean/bin:/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE": ""}
    home.sh("krepro init kernels", **alone)
    workspace = Project(tmp_path / "kernels")
    said = workspace.sh("krepro toolchain install && snakemake && krepro numerics", **alone).out
    assert "numerics: 12 objects passed" in said
    assert {path.name for path in (workspace / SHARDS / "gfx942").iterdir()} == {
        "FlyDSL",
        "rocKE",
        "kpack",
    }
    assert workspace.sh(
        'test -f "$(krepro cmake dir)/Krepro.cmake" && krepro schema op', **alone
    ).json["title"]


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
