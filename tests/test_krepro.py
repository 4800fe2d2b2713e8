import tomllib

from krepro import __version__, bundled
from support import CHECKOUT, Project


def test_it_runs_as_a_module(tmp_path):
    assert Project(tmp_path).sh("python -m krepro --version").out == f"krepro {__version__}\n"


def test_a_wheel_carries_each_bundled_file_under_its_path_in_the_checkout():
    settings = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    carried = settings["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    assert carried
    for path, in_the_wheel in carried.items():
        assert (bundled.ROOT / path).exists() and in_the_wheel == f"krepro/_bundled/{path}"


def test_the_changelog_starts_with_this_version():
    assert (CHECKOUT / "CHANGELOG.md").read_text().split("\n## ")[1].startswith(f"{__version__}\n")
