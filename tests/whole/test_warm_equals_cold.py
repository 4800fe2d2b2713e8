"""After each of a run of random edits, a build with a warm cache equals a cold one.

The edits change what reaches the compiler beside its IR: the state of its process, and a library.
KREPRO_HISTORIES=20 KREPRO_STEPS=30 runs more of them, and longer ones.
"""

import os
import random

import pytest

from krepro.errors import KreproError
from support import SCALE
from support.tiny import add_builder, add_native, cold_objects, objects

HISTORIES = int(os.environ.get("KREPRO_HISTORIES", 1))
STEPS = int(os.environ.get("KREPRO_STEPS", 5))
LEVELS = ("#+-O0", "#+-O2")
FORCE_WAITS = """\
from flydsl.compiler.llvm_options import llvm_options
KEPT = llvm_options({"amdgpu-waitcnt-forcezero": True})
KEPT.__enter__()
"""


class Edits:
    """Each edit switches between two states, so that the cache often holds both."""

    def __init__(self, project, top):
        self.project, self.top = project, top
        self.names = [name for name in vars(Edits) if name.startswith("edit_")]
        self.states = dict.fromkeys(self.names, 0)
        project.add_op(SCALE)
        project.edit(f"{SCALE}/op.yaml", "[f16, f32]", "f32")
        project.edit(f"{SCALE}/op.yaml", ", gfx12-generic", "")
        project.append(f"{SCALE}/factors.py", "import state\n")
        add_builder(project, "rocke/source", "import state\nreturn 1")
        for folder in ("include", "linked"):
            (top / folder).mkdir()
        (top / "include/gain").symlink_to(top / "linked")
        for name in self.names:
            getattr(self, name)(0)

    def switch(self, name):
        self.states[name] ^= 1
        getattr(self, name)(self.states[name])

    def edit_environment(self, state):
        variables = f"environment: {{CCC_OVERRIDE_OPTIONS: '{LEVELS[state]}'}}\n"
        add_builder(self.project, "rocke/declared", more=variables)

    def edit_variable_in_the_source(self, state):
        text = f"import os\nos.environ['CCC_OVERRIDE_OPTIONS'] = '{LEVELS[state]}'\n"
        self.project.write("rocke/source/state.py", text)

    def edit_variable_that_python_does_not_track(self, state):
        body = f"import os\nos.putenv('CCC_OVERRIDE_OPTIONS', '{LEVELS[state]}')\nreturn 1"
        add_builder(self.project, "rocke/untracked", body)

    def edit_global_option_of_llvm(self, state):
        self.project.write(f"{SCALE}/state.py", FORCE_WAITS * state)

    def edit_header_behind_a_link(self, state):
        (self.top / "linked/gain.h").write_text(f"#define VALUE {state}\n")
        if (self.project / "external/k").exists():
            with pytest.raises(KreproError, match="hip_headers"):
                self.project.validate(ops=["k"], fresh=True)
        digest = self.project.krepro("toolchain", "digest", self.top / "include").out.strip()
        library = (
            f"toolchain: {{hip_headers: {{path: '{self.top}/include', sha256: '{digest}'}}}}\n"
        )
        add_native(self.project, "external/k", "k.hip", "#include <gain/gain.h>", library)


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_a_warm_build_equals_a_cold_one(seed, empty, tmp_path, toolchain):
    edits, chance = Edits(empty, tmp_path), random.Random(seed)
    empty.regenerate()
    order = chance.sample(edits.names, len(edits.names)) + chance.choices(edits.names, k=STEPS)
    for step, name in enumerate(order[:STEPS]):
        before = objects(empty)
        edits.switch(name)
        empty.regenerate()
        assert objects(empty) != before, f"{name} had no effect"
        assert objects(empty) == cold_objects(empty, tmp_path / f"cold{step}"), name
