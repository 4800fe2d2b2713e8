"""After any run of edits, copies, merges and regenerations, what is current equals a cold build.

KREPRO_HISTORIES=20 KREPRO_STEPS=30 runs more of them, and longer ones.
"""

import os
import random
import shutil

import pytest

from krepro.common.digests import sha256
from krepro.model.finding import errors_in
from krepro.workspace.folder_state import inspect_folder
from support import Project
from support.tiny import cold_objects, objects
from support.ways import WAYS, add_way

HISTORIES = int(os.environ.get("KREPRO_HISTORIES", 2))
STEPS = int(os.environ.get("KREPRO_STEPS", 10))
MOST_OPS = 5
MERGES = (
    "git merge --no-edit -X ours {}",
    "git merge --no-edit -X theirs {}",
    "git merge --no-edit {}",
    "git rebase -X ours {}",
    "git rebase -X theirs {}",
)
KEEP_OURS = "sed -i -e '/^=======/,/^>>>>>>>/d' -e '/^<<<<<<</d'"
KEEP_THEIRS = "sed -i -e '/^<<<<<<</,/^=======/d' -e '/^>>>>>>>/d'"


class Team:
    """One checkout, and a colleague's that shares its cache. An op's name starts with its way's."""

    def __init__(self, top, seed):
        self.top, self.random, self.count = top, random.Random(seed), 0
        self.project = Project.create(top / "project")
        if seed % 2:  # a repository whose generated files are merged line by line
            self.project.write(".git/info/attributes", "gfx* merge=text\n")
        for name in self.random.sample(sorted(WAYS), 3):
            add_way(self.project, name, f"{WAYS[name].root}/{name}-0")
        self.regenerate()

    def number(self):
        self.count += 1
        return self.count

    def some_op(self):
        return self.random.choice(sorted(self.project.workspace.ops))

    def commit(self):
        self.project.sh("git add -A && git commit -q --allow-empty -m step")

    def edit_input(self, op=None):
        op = op or self.some_op()
        WAYS[op.split("/")[1].split("-")[0]].set(self.project, op, self.random.randrange(4))

    def edit_rows(self, op=None):
        path = f"{op or self.some_op()}/op.yaml"
        text = (self.project / path).read_text()
        if "instances" in text:
            row = f"  - {{n: {self.random.randrange(2, 5)}}}\n"
            self.project.write(path, text.replace(row, "") if row in text else text + row)

    def edit_comment(self):
        op = self.project.workspace.ops[self.some_op()]
        mark = "#" if op.producer.name == "rocke" else "//"
        self.project.append(f"{op.path}/{op.settings['source']}", f"{mark} {self.number()}\n")

    def copy_op(self):
        op = self.some_op()
        twin = f"{op.split('-')[0]}-{self.number()}"
        shutil.copytree(self.project / op, self.project / twin, symlinks=True)
        self.edit_input(twin)
        if len(self.project.workspace.ops) > MOST_OPS:
            shutil.rmtree(self.project / op)

    def rename_op(self):
        op = self.some_op()
        (self.project / op).rename(self.project / f"{op.split('-')[0]}-{self.number()}")

    def regenerate(self):
        self.project.regenerate()
        self.commit()

    def go_back(self):
        """Old records meet today's sources, or old sources today's records."""
        self.commit()
        commit = self.random.choice(self.project.sh("git rev-list HEAD").out.split())
        op = self.some_op()
        paths = self.random.choice([f"'{op}/gfx*'", f"{op}/gfx942.lock.json", f"{op} ':!*/gfx*'"])
        self.project.sh(f"git checkout {commit} -- {paths}", check=False)

    def share_cache(self):
        """The colleague builds another version first, and this checkout's edit may meet it."""
        mine, op = self.project, self.some_op()
        self.project = mine.sources_at(self.top / f"colleague{self.number()}")
        self.project.cache = mine.cache
        self.edit_input(op)
        self.project.compile()
        self.project = mine
        self.edit_input(op)
        self.regenerate()

    def merge(self):
        """Both branches change one op and regenerate. Only its generated files can conflict."""
        op, branch = self.some_op(), f"topic{self.number()}"
        changes = [self.edit_input, self.edit_rows]
        self.random.shuffle(changes)
        self.commit()
        for change, switch in zip(changes, (f"-b {branch}", "main"), strict=True):
            self.project.sh(f"git checkout -q {switch}")
            change(op)
            self.regenerate()
        if self.project.sh(self.random.choice(MERGES).format(branch), check=False).code:
            resolve = self.random.choice([KEEP_OURS, KEEP_THEIRS, "true"])
            self.project.sh(f"git diff --name-only --diff-filter=U | xargs -r {resolve}")
            self.commit()
            self.project.sh("GIT_EDITOR=true git rebase --continue", check=False)

    def step(self):
        weights = {
            self.edit_input: 4,
            self.edit_rows: 1,
            self.edit_comment: 1,
            self.copy_op: 2,
            self.rename_op: 1,
            self.regenerate: 4,
            self.go_back: 2,
            self.share_cache: 2,
            self.merge: 3,
        }
        (action,) = self.random.choices(list(weights), list(weights.values()))
        action()
        return action.__name__


def check(project, cold):
    """Returns how many objects were called current."""
    workspace, stored, current = project.workspace, objects(project), 0
    for folder in workspace.folders():
        state = inspect_folder(workspace, folder)
        for name, built in state.current.items():
            assert built.sha256 == sha256(cold[f"{folder.path}/{name}"]), f"{folder.path}/{name}"
            current += 1
        if not errors_in(state.findings):
            ours, theirs = (
                {name: code for name, code in side.items() if name.startswith(f"{folder.path}/")}
                for side in (stored, cold)
            )
            assert ours == theirs, folder.path
    return current


@pytest.mark.parametrize("seed", range(HISTORIES))
@pytest.mark.long
def test_what_is_current_equals_a_cold_build(seed, tmp_path, toolchain):
    team, current = Team(tmp_path, seed), 0
    for number in range(STEPS):
        action = team.step()
        print(f"step {number}: {action}")
        cold = cold_objects(team.project, tmp_path / f"cold{number}")
        current += check(team.project, cold)
        if action in ("regenerate", "share_cache"):
            assert objects(team.project) == cold
            assert team.project.krepro("status", "--json").findings == set()
    assert current > 0
