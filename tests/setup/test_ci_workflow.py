import io
import re
import subprocess
import zipfile

import pytest
import yaml

from krepro.setup.ci_workflow import build_wheel
from support import CHECKOUT, Project

pytestmark = pytest.mark.slow

REVERSE = """
extern "C" __attribute__((global)) void reverse(volatile float *row MORE) {
  float values[WIDTH];
  _Pragma("unroll") for (int n = 0; n < WIDTH; n++) values[n] = row[n];
  _Pragma("unroll") for (int n = 0; n < WIDTH; n++) row[n] = values[WIDTH - 1 - n];
}"""


def test_the_workflow_is_offered_can_be_added_later_and_overwrites_nothing(tmp_path):
    home = Project(tmp_path)
    assert "--ci" in home.krepro("init", "w", "--empty").out and not (home / "w/.github").exists()
    home.append("w/params.yaml", "# ours\n")
    home.sh(home.krepro("init", "w", "--ci").out.splitlines()[-1])
    assert len(home.sh("git -C w ls-files").out.splitlines()) == 4
    assert home.krepro("init", "w", "--ci", "--json").json["files"] == []
    home.append("w/.github/workflows/krepro.yml", "# ours\n")
    home.sh("rm -r w/ci")
    assert len(home.krepro("init", "w", "--ci", "--json").json["files"]) == 3
    assert (home / "w/.github/workflows/krepro.yml").read_text().endswith("# ours\n")
    home.append("w/ci/pipeline.lock", "# ours\n")
    assert "overwrites nothing" in home.krepro("init", "w", "--ci").err


def test_the_generated_wheel_has_the_files_of_the_real_one(tmp_path):
    subprocess.run(
        ["uv", "build", "-q", "--wheel", "--no-build-isolation", "-o", tmp_path],
        cwd=CHECKOUT,
        check=True,
    )
    real = zipfile.ZipFile(next(tmp_path.glob("*.whl")))
    generated = zipfile.ZipFile(io.BytesIO(build_wheel()))

    def files(archive):
        return {
            name: archive.read(name) for name in archive.namelist() if name.startswith("krepro/")
        }

    assert files(generated) == files(real)


@pytest.mark.long
def test_the_workflow_fails_for_a_regression_until_it_is_accepted_and_for_a_stale_lock(
    tmp_path, toolchain, optional_part
):
    top = Project(tmp_path / "top")
    top.write("README", "")
    top.sh("git init -q -b main")
    base = top.commit()
    top.krepro("init", "gpu/our kernels", "--ci")
    Project(top / "gpu/our kernels").regenerate()
    top.commit()
    (file,) = top.root.glob(".github/workflows/*.yml")
    top.sh(f"{optional_part('bin/actionlint', 'actionlint')} {file}")

    workflow = yaml.safe_load(file.read_text())
    workspace = Project(top.clone(tmp_path / "clone") / workflow["env"]["WORKSPACE"])
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").symlink_to(toolchain.python.resolve())
    runner = {
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_PATH": str(tmp_path / "path"),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
    }
    runner |= {"GITHUB_RUN_NUMBER": "1", "BASE": base, "SAMPLE": "2"}
    (tmp_path / "path").touch()

    def run(step):
        (tmp_path / "step.sh").write_text(step["run"])
        path = ":".join([*(tmp_path / "path").read_text().split(), f"{tmp_path}/bin:/usr/bin:/bin"])
        return workspace.sh(f"bash -e {tmp_path}/step.sh", check=False, PATH=path, **runner)

    steps = [step for step in workflow["jobs"]["audit"]["steps"] if "run" in step]
    for step in steps:
        outcome = run(step)
        assert outcome.code == 0, outcome.text
    assert (
        "12 added" in (tmp_path / "summary").read_text()
        and (workspace / "build/report.html").exists()
    )

    def commit_kernel(width, more_arguments):
        workspace.write("external/r/op.yaml", "producer: hip\nsource: r.hip\ntargets: [gfx942]\n")
        workspace.write(
            "external/r/r.hip", REVERSE.replace("WIDTH", str(width)).replace("MORE", more_arguments)
        )
        workspace.regenerate(ops=["r"])
        return workspace.commit()

    runner["BASE"] = commit_kernel(16, "")
    commit_kernel(200, ", int added")
    outcome = run(steps[1])
    assert outcome.code == 1 and "Failed, with 4 errors" in (tmp_path / "summary").read_text()
    assert re.search(
        r"(?s)spills 0 -> .*scratch 0 -> .*occupancy 8 -> .*arguments 1 -> 2", outcome.err
    )
    workspace.sh(re.search(r"krepro diff .* --accept ", outcome.err)[0] + "'It is faster'")
    workspace.commit()
    assert [run(step).code for step in steps[1:]] == [0, 0, 0, 0]
    assert "It is faster" in (tmp_path / "summary").read_text()

    workspace.append("flydsl/scale/kernel.py", "# edited\n")
    assert [run(step).code for step in steps[2:]] == [1, 0, 1]
