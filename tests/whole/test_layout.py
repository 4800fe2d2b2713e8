"""A module's tests are `test_<module>.py` in the same folder, or else `test_<folder>.py`."""

from support import CHECKOUT

PACKAGE = CHECKOUT / "workflow/krepro"
TESTS = CHECKOUT / "tests"


def places_for(module):
    folder = TESTS / module.parent.relative_to(PACKAGE)
    return {folder / f"test_{module.stem}.py", folder / f"test_{module.parent.name}.py"}


def test_each_module_has_tests_and_each_file_of_tests_a_module():
    modules = [path for path in PACKAGE.rglob("*.py") if path.name != "__init__.py"]
    files = {
        path for path in TESTS.rglob("test_*.py") if path.parent.name not in ("whole", "release")
    }
    assert [module for module in modules if not places_for(module) & files] == []
    assert files.difference(*map(places_for, modules)) == set()
