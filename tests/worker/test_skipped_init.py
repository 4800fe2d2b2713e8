import pytest

from krepro.common.inputs import files_of
from support.tiny import add_builder

OP = "rocke/k"
FALLS_BACK = "try:\n    {}\nexcept BaseException:\n    pass\nreturn 1"


@pytest.fixture
def project(empty, toolchain):
    """A project with a package whose `__init__.py` files cannot run, and whose modules are circular."""
    for folder in ("vendor", "vendor/ops"):
        empty.write(f"lib/{folder}/__init__.py", "import torch\nTILE = __version__ = 8\n")
    empty.write("lib/vendor/ops/kernel.py", "from . import other\nfrom ..common import VALUE\n")
    empty.write("lib/vendor/ops/other.py", "from . import kernel\n")
    empty.write("lib/vendor/common.py", "VALUE = 3\n")
    empty.write("lib/plain/module.py", "")
    return empty


def add_op(project, body, package="vendor.ops", path=OP):
    add_builder(project, path, body, more=f"import_path: [../../lib]\nskip_init: [{package}]\n")


def causes_by_op(project):
    work = project.prepare()
    results = project.compilation(work).compile(work.plan.tasks)
    return {result.label.split("/")[1]: result.cause for result in results}


def test_the_lock_records_the_setting_and_each_skipped_file(project):
    add_op(project, "from vendor.ops import kernel\nreturn kernel.VALUE")
    inputs = files_of(project.compile()["k1"].built.inputs)
    assert {"lib/vendor/__init__.py", "lib/vendor/ops/__init__.py"} <= set(inputs)
    (task,) = project.prepare().plan.tasks
    assert task.setup.recipe.settings["skip_init"] == ["vendor.ops"]


def test_a_source_cannot_fall_back_on_the_absence_of_a_skipped_name(project):
    statements = {
        "TILE": "from vendor import TILE",
        "__version__": "import vendor; getattr(vendor, '__version__', 0)",
        "__all__": "exec(compile('from vendor import *', __file__, 'exec'))",
    }
    for name, statement in statements.items():
        add_op(project, FALLS_BACK.format(statement), path=f"rocke/k{name}")
    causes = causes_by_op(project)
    for name in statements:
        assert f"needs vendor.{name}, but `skip_init`" in causes[f"k{name}"]


def test_a_setting_that_skips_nothing_is_refused(project):
    for package in ("absent", "json", "plain"):
        add_op(project, "return 1", package, f"rocke/{package}")
    causes = causes_by_op(project)
    assert "there is no package absent" in causes["absent"]
    assert "has imported json already" in causes["json"]
    assert "no __init__.py to skip" in causes["plain"]
