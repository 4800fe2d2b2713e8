import io
import re
import subprocess
import zipfile

import pytest
import yaml

from krepro.setup.ci_workflow import build_wheel
from support import CHECKOUT, Project
from support.github import GitHub, evaluate

pytestmark = pytest.mark.slow

TEMPLATE = (CHECKOUT / "examples/ci/krepro.yml").read_text()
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
    assert len(home.sh("git -C w ls-files").out.splitlines()) == 5
    assert home.krepro("init", "w", "--ci", "--json").json["files"] == []
    home.append("w/.github/workflows/krepro.yml", "# ours\n")
    home.sh("rm -r w/ci")
    assert len(home.krepro("init", "w", "--ci", "--json").json["files"]) == 4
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


def test_the_workflow_passes_actionlint(tmp_path, optional_part):
    top = Project(tmp_path)
    top.sh("git init -q")
    top.krepro("init", "gpu/our kernels", "--empty", "--ci")
    top.sh(
        f"{optional_part('bin/actionlint', 'actionlint')} .github/workflows/krepro-gpu-our-kernels.yml"
    )


def test_only_one_step_gets_the_secrets_and_may_write_to_the_shared_cache():
    workflow = yaml.safe_load(TEMPLATE)
    audit, publish = workflow["jobs"].values()
    (step,) = (step for step in publish["steps"] if "krepro publish" in step.get("run", ""))
    assert step.pop("env")["KREPRO_SHARED_CACHE_WRITE"] == "1"
    assert not re.search(r"secrets\.|vars\.|CACHE_WRITE|pull_request_target", str(workflow))
    assert "environment" in publish and "environment" not in audit
    assert audit["steps"][:3] == publish["steps"][:3]  # so the test of one install covers both


@pytest.mark.parametrize(
    "difference",
    [
        {"github.event_name": "pull_request"},
        {"github.event_name": "schedule"},
        {"github.ref": "refs/heads/main"},
        {"github.ref": "refs/tags/trunk"},
        {"github.event.repository.fork": True},
        {"needs.audit.outputs.has_shared_remote": ""},
    ],
)
def test_only_a_push_to_the_default_branch_with_a_shared_remote_publishes(difference):
    condition = yaml.safe_load(TEMPLATE)["jobs"]["publish"]["if"]
    push = {"github.event_name": "push", "github.ref": "refs/heads/trunk"}
    push["github.event.repository.default_branch"] = "trunk"
    push["needs.audit.outputs.has_shared_remote"] = "true"
    assert evaluate(condition, push) and not evaluate(condition, push | difference)


@pytest.mark.parametrize(
    ("pointer", "is_shared"),
    [("  remote: team\n", True), ("  remote: ingestor\n", False), ("", True)],
)
def test_only_the_remote_that_the_pointers_name_decides_whether_to_publish(
    tmp_path, pointer, is_shared
):
    steps = yaml.safe_load(TEMPLATE)["jobs"]["audit"]["steps"]
    (script,) = (step["run"] for step in steps if step.get("id") == "remote")
    project = Project(tmp_path)
    project.write("external/k/gfx942.dvc", f"outs:\n- path: gfx942\n{pointer}")
    settings = "core.remote=team\nremote.ingestor.url=../.git/krepro/remote\nremote.team.url=gs://b"
    project.write("step.sh", script.replace("dvc config --project --list", f"echo '{settings}'"))
    project.sh("git init -q && git add -A && bash -e step.sh", GITHUB_OUTPUT="output")
    assert (project / "output").exists() == is_shared


def test_the_lock_for_s3_adds_the_tested_packages_to_the_pipelines():
    def read(name):
        return set((CHECKOUT / "workflow/envs" / name).read_text().replace("\\\n", "").splitlines())

    def versions(lines):
        return {line.split()[0] for line in lines}

    s3 = read("s3.lock")
    assert all("--hash=" in line for line in s3) and "dvc-s3==" in "".join(s3)
    assert versions(s3) <= versions(read("dev.lock")) - versions(read("pipeline.lock"))


@pytest.mark.long
def test_with_no_shared_remote_nothing_is_published_and_a_regression_fails_until_accepted(
    tmp_path, toolchain
):
    """tests/whole/test_team.py runs the step that installs, and the job that publishes."""
    top = Project(tmp_path / "top")
    top.write("README", "")
    top.sh("git init -q -b main")
    top.krepro("init", "gpu/our kernels", "--empty", "--ci")

    def commit_kernel(repository, width, more_arguments):
        workspace = Project(repository / "gpu/our kernels")
        workspace.cache = repository.cache
        workspace.write("external/r/op.yaml", "producer: hip\nsource: r.hip\ntargets: [gfx942]\n")
        workspace.write(
            "external/r/r.hip", REVERSE.replace("WIDTH", str(width)).replace("MORE", more_arguments)
        )
        workspace.regenerate()
        workspace.commit()
        return workspace

    commit_kernel(top, 16, "")
    github = GitHub(top, tmp_path / "github")
    (audit,) = github.push().values()
    assert not audit.failed and "Nothing is published" in audit.log
    assert (audit.workspace / "build/report.html").exists()

    author = top.clone(tmp_path / "author")
    workspace = commit_kernel(author, 200, ", int added")
    (audit,) = github.pull_request(author).values()
    assert audit.failed == ["Show"] and "Failed, with 4 errors" in audit.summary
    assert re.search(
        r"(?s)spills 0 -> .*scratch 0 -> .*occupancy 8 -> .*arguments 1 -> 2", audit.log
    )
    workspace.sh(re.search(r"krepro diff .* --accept ", audit.log)[0] + "'It is faster'")
    workspace.commit()
    (audit,) = github.pull_request(author).values()
    assert not audit.failed and "It is faster" in audit.summary
