"""The tests mirror the package: `test_<module>.py` or `test_<folder>.py`, in the same folder."""

from support import CHECKOUT

PACKAGE = CHECKOUT / "workflow/krepro"
TESTS = CHECKOUT / "tests"


def test_each_file_of_tests_is_named_after_a_module_or_a_folder():
    for file in TESTS.rglob("test_*.py"):
        if file.parent.name not in ("whole", "release"):
            folder = PACKAGE / file.parent.relative_to(TESTS)
            subject = file.stem.removeprefix("test_")
            assert subject == folder.name or (folder / f"{subject}.py").exists(), file


def test_each_top_folder_has_tests():
    for package in PACKAGE.glob("*/__init__.py"):
        assert any((TESTS / package.parent.name).rglob("test_*.py")), package.parent
