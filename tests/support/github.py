"""Run the jobs of `krepro init --ci` as GitHub would: each in a new clone, with an empty cache.

A step's `if`, `env` and `run` are the workflow's own. A clone stands in for `actions/checkout`.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from support import Outcome, Project

_INSTALL = "Install krepro"
_TOKEN = re.compile(r"'[^']*'|[A-Za-z_][\w.-]*\(?|&&|\|\||!(?!=)")


def evaluate(expression, context):
    """Return the value of one of GitHub's expressions. `context` has the values by dotted name."""

    def to_python(match):
        token = match[0]
        if token[0] == "'" or token[-1] == "(":
            return token
        return {"&&": " and ", "||": " or ", "!": " not "}.get(token, repr(context.get(token, "")))

    functions = {"cancelled": lambda: False, "format": str.format}
    return eval(f"({_TOKEN.sub(to_python, expression)})", functions)


def expand(text, context):
    return re.sub(r"\$\{\{(.*?)\}\}", lambda match: str(evaluate(match[1], context)), str(text))


@dataclass
class Job:
    workspace: Project
    steps: dict[str, Outcome] = field(default_factory=dict)  # by name; those that ran
    outputs: dict[str, str] = field(default_factory=dict)
    summary: str = ""

    @property
    def failed(self):
        """The first word of the name of each step that failed."""
        return [re.match(r"\w+", name)[0] for name, step in self.steps.items() if step.code]

    @property
    def log(self):
        return "".join(step.text for step in self.steps.values())


class GitHub:
    """A repository with the workflow, and its environment's secrets."""

    def __init__(self, repository, folder, *, python=None, secrets=None):
        """With `python`, the first job installs krepro. Otherwise the jobs use this installation."""
        self.repository = repository
        self._secrets = secrets or {}
        self._folder = folder
        self._runs = 0
        self._must_install = python is not None
        (folder / "bin").mkdir(parents=True)
        (folder / "path").write_text("" if python else f"{Path(sys.executable).parent}\n")
        if python:
            (folder / "bin/python").symlink_to(python.resolve())

    def pull_request(self, author):
        """Run the workflow on the merge of a clone's HEAD, and return the jobs that ran, by name."""
        base = self.repository.sh("git rev-parse HEAD").out.strip()
        event = {"github.event_name": "pull_request", "github.ref": "refs/pull/1/merge"}
        event["github.event.pull_request.base.sha"] = base
        return self._run(event, f"git pull -q --no-ff --no-edit '{author.root}' HEAD")

    def push(self, before="0" * 40, branch=None):
        """Run the workflow on the repository's HEAD, as the tip of the default branch or of another."""
        event = {"github.event_name": "push", "github.event.before": before}
        return self._run(event | {"github.ref": f"refs/heads/{branch or self._branch}"}, "true")

    def merge(self, author):
        """Merge a clone's HEAD, and return the commit that was the tip before."""
        before = self.repository.sh("git rev-parse HEAD").out.strip()
        self.repository.sh(f"git pull -q --no-ff --no-edit '{author.root}' HEAD")
        return before

    @property
    def _branch(self):
        return self.repository.sh("git branch --show-current").out.strip()

    def _run(self, event, checkout):
        (file,) = self.repository.root.glob(".github/workflows/*.yml")
        workflow = yaml.safe_load(file.read_text())
        context = event | {"github.event.repository.default_branch": self._branch}
        jobs = {}
        for name, job in workflow["jobs"].items():
            if evaluate(job.get("if", "'always'"), context):
                jobs[name] = self._run_job(workflow, job, dict(context), checkout)
                for key, value in jobs[name].outputs.items():
                    context[f"needs.{name}.outputs.{key}"] = value
        return jobs

    def _run_job(self, workflow, job, context, checkout):
        self._runs += 1
        folder = self._folder / f"runner{self._runs}"
        clone = self.repository.clone(folder / "clone")
        clone.sh(checkout)
        if "environment" in job:
            context |= {f"secrets.{name}": value for name, value in self._secrets.items()}
        files = {name: folder / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        files["GITHUB_STEP_SUMMARY"].touch()
        runner = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        runner |= files | {"GITHUB_PATH": self._folder / "path", "GITHUB_RUN_NUMBER": "1"}
        runner |= {"RUNNER_TEMP": self._folder, "KREPRO_CACHE_DIR": folder / "cache"}
        runner |= {"AWS_SHARED_CREDENTIALS_FILE": folder / "none", "PYTHONDONTWRITEBYTECODE": ""}

        result = Job(Project(clone / workflow["env"]["WORKSPACE"]))
        result.workspace.cache = folder / "cache"
        for step in filter(lambda step: "run" in step, job["steps"]):
            condition = step.get("if", "'always'").removeprefix("${{").removesuffix("}}")
            is_reached = "cancelled()" in condition or not result.failed
            if not (is_reached and evaluate(condition, context)):
                continue
            if step["name"].startswith(_INSTALL):
                if not self._must_install:
                    continue
                self._must_install = False
            settings = workflow["env"] | job.get("env", {}) | step.get("env", {})
            variables = runner | {name: expand(value, context) for name, value in settings.items()}
            files["GITHUB_OUTPUT"].write_text("")
            result.steps[step["name"]] = self._run_step(step, result.workspace, variables)
            for key, value in re.findall(r"(.*?)=(.*)", files["GITHUB_OUTPUT"].read_text()):
                context[f"steps.{step['id']}.outputs.{key}"] = value
        result.outputs = {
            key: expand(text, context) for key, text in job.get("outputs", {}).items()
        }
        result.summary = files["GITHUB_STEP_SUMMARY"].read_text()
        return result

    def _run_step(self, step, workspace, variables):
        added = (self._folder / "path").read_text().splitlines()
        done = subprocess.run(
            ["bash", "-e", "-c", step["run"]],
            cwd=workspace.root,
            env=variables | {"PATH": ":".join([*added, f"{self._folder}/bin:/usr/bin:/bin"])},
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return Outcome(done.returncode, done.stdout, done.stderr)
