"""krepro as its users get it: installed away from this checkout, in a workspace of their own."""

import re
import shutil
import subprocess

import pytest

from support import CHECKOUT, SHARDS, Project


@pytest.mark.long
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
    versions = re.findall(
        r"(?m)^(\S+==.*?) \\$", (CHECKOUT / "workflow/envs/pipeline.lock").read_text()
    )
    (tmp_path / "versions.txt").write_text("\n".join(versions))
    home = Project(tmp_path)
    home.sh(f"uv venv -q clean && uv pip install -q --python clean -c versions.txt '{package}'")
    shutil.rmtree(source.root)

    alone = {"PATH": f"{tmp_path}/clean/bin:/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE": ""}
    home.sh("krepro init kernels", **alone)
    workspace = Project(tmp_path / "kernels")
    assert workspace.sh(
        'test -f "$(krepro cmake dir)/Krepro.cmake" && krepro schema op', **alone
    ).json["title"]
    if kind == "git":
        return  # Both ways build the same wheel, so the main job runs only once.
    said = workspace.sh("krepro toolchain install && snakemake && krepro numerics", **alone).out
    assert "numerics: 12 objects passed" in said
    assert {path.name for path in (workspace / SHARDS / "gfx942").iterdir()} == {
        "FlyDSL",
        "rocKE",
        "kpack",
    }
