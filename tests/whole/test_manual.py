"""The manual against the product. `make docs` checks the links."""

import re
import shlex
import shutil

import pytest

from krepro.cli.parser import build_parser
from manual import reference
from support import CHECKOUT, manual

PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")])
GUIDES = sorted(CHECKOUT.glob("docs/guides/*.md"))


def test_shown_output_must_fit():
    assert manual.fits("a … c\n…\nat 66884dea39d5\n", "a b c\nd\ne\nat 0123456789ab\n")
    assert not manual.fits("a … c\n", "a b c\nd\n")
    assert not manual.fits("1 object\n", "2 objects\n")


@pytest.mark.parametrize("command", ["echo other", "false"])
def test_other_output_or_a_failure_is_caught(command, tmp_path):
    with pytest.raises(AssertionError, match=command):
        manual.check([manual.Step(command, "")], tmp_path)


@pytest.fixture(scope="session")
def first_steps(tmp_path_factory, toolchain):
    """The tutorial up to its first `snakemake publish`, where every guide starts.

    The workspace names its remote by an absolute path, so each test works in the same folder.
    """
    folder = tmp_path_factory.mktemp("manual") / "home"
    folder.mkdir()
    steps = manual.steps_of("docs/tutorial.md")
    count = [step.command for step in steps].index("snakemake publish") + 1
    manual.check(steps[:count], folder, KREPRO_CACHE_DIR=str(folder / ".cache"))
    shutil.copytree(folder, folder.with_name("saved"), symlinks=True)
    return folder, steps[count:]


def continue_with(steps, first_steps):
    folder, _ = first_steps
    shutil.rmtree(folder)
    shutil.copytree(folder.with_name("saved"), folder, symlinks=True)
    return manual.check(steps, folder / "kernels", KREPRO_CACHE_DIR=str(folder / ".cache"))


@pytest.mark.long
def test_the_tutorial_runs_and_the_readme_shows_its_output(first_steps):
    outputs = continue_with(first_steps[1], first_steps)
    in_the_readme = manual.steps_of("README.md")
    assert in_the_readme
    assert all(manual.fits(step.shown, outputs[step.command]) for step in in_the_readme)


@pytest.mark.long
@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_runs_as_shown(guide, first_steps):
    assert continue_with(manual.steps_of(guide), first_steps)


def test_the_commands_that_are_not_run_at_least_parse():
    parser = build_parser()
    for page in PAGES:
        for block in re.findall(r"(?s)```sh\n(.*?)```", page.read_text()):
            for command in re.findall(r"(?m)(?:^|&& )krepro ([^&>#\n]*)", block):
                parser.parse_args(shlex.split(command))


def test_the_generated_reference_is_up_to_date():
    for name, text in reference.pages().items():
        assert (reference.FOLDER / name).read_text() == text, "run `make docs`"


def test_the_site_and_the_contents_list_every_page():
    navigation = (CHECKOUT / "zensical.toml").read_text()
    contents = (CHECKOUT / "docs/README.md").read_text()
    for page in CHECKOUT.glob("docs/**/*.md"):
        path = page.relative_to(CHECKOUT / "docs").as_posix()
        assert f'"docs/{path}"' in navigation
        assert path == "README.md" or f"]({path})" in contents
