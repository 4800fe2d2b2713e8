"""The folders of the tests mirror those of the package."""

from support import CHECKOUT

PACKAGE = CHECKOUT / "workflow/krepro"
TESTS = CHECKOUT / "tests"


def test_each_folder_of_tests_is_a_folder_of_the_package():
    for file in TESTS.rglob("test_*.py"):
        if file.parent.name not in ("whole", "earlier_releases"):
            assert (PACKAGE / file.parent.relative_to(TESTS) / "__init__.py").exists(), file


def test_each_top_folder_has_tests():
    for package in PACKAGE.glob("*/__init__.py"):
        assert any((TESTS / package.parent.name).rglob("test_*.py")), package.parent
