import shutil

import pytest

from support import CHECKOUT, Project

pytestmark = pytest.mark.slow


SKIPPING = {
    "test_in_a_fixture.py": "def test_it(program):\n    program('no-such-program')\n",
    "test_at_import.py": "import pytest\npytest.importorskip('no_such_module')\n",
}


@pytest.mark.parametrize(("ci", "summary"), [("", "2 skipped"), ("true", "1 failed, 1 error")])
@pytest.mark.long
def test_in_ci_a_skip_is_a_failure(tmp_path, ci, summary):
    project = Project(tmp_path)
    shutil.copy(CHECKOUT / "tests/conftest.py", tmp_path)
    for name, text in SKIPPING.items():
        project.write(name, text)
    command = "pytest -q --disable-plugin-autoload --continue-on-collection-errors"
    outcome = project.sh(command, check=False, CI=ci, PYTHONPATH=str(CHECKOUT / "tests"))
    assert all(count in outcome.out for count in summary.split(", "))
    assert outcome.code == bool(ci)
