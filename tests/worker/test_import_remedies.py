import re

import pytest

from krepro.regen.compile import ReadyObject
from support.tiny import add_builder

OP = "rocke/k"
ADD_TORCH = "`printf '\\ntorch\\n' >> workflow/envs/toolchain.in && krepro toolchain lock && "


@pytest.fixture
def project(empty, toolchain):
    empty.write(f"{OP}/vendor/__init__.py", "import torch\nTILE = 8\n")
    empty.write(f"{OP}/vendor/ops/__init__.py", "raise RuntimeError('no ROCm')\n")
    empty.write(f"{OP}/vendor/ops/kernel.py", "")
    empty.write(f"{OP}/other/__init__.py", "raise RuntimeError('no ROCm')\n")
    empty.write(f"{OP}/other/module.py", "")
    return empty


def test_each_suggested_skip_init_gets_past_its_error(project):
    add_builder(project, OP, "from other import module\nreturn 1")
    project.append(f"{OP}/kernel.py", "import vendor.ops.kernel\n")
    declaration = (project / OP / "op.yaml").read_text()
    for expected in ("skip_init: [vendor.ops]", "skip_init: [vendor.ops, other]"):
        cause = project.compile()["k1"].cause
        setting, file = re.search(r"set `(.*?)` in (\S+yaml)", cause).groups()
        assert setting == expected
        project.write(file, f"{declaration}{setting}\n")
    assert isinstance(project.compile()["k1"], ReadyObject)


def test_skip_init_is_not_suggested_where_it_cannot_help(project):
    statements = ["import torch.nn", "from vendor import TILE", "import absent"]
    add_builder(project, OP, f"exec({statements}[spec.n])", rows=range(3))
    direct, needs_init, absent = (result.cause for _, result in sorted(project.compile().items()))
    assert ADD_TORCH in direct and ADD_TORCH in needs_init
    assert "holds absent to `import_path`" in absent
    assert "skip_init" not in direct + needs_init + absent
