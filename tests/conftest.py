import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from krepro.model.workspace import Workspace
from krepro.toolchain.setup import toolchains_of
from support import CHECKOUT, SCALE, Project
from support.tiny import add_builder

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _offline_environment(tmp_path_factory):
    home = tmp_path_factory.mktemp("settings")
    os.environ.update(
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        DVC_NO_ANALYTICS="1",
        DVC_GLOBAL_CONFIG_DIR=str(home / "dvc"),
        DVC_SITE_CACHE_DIR=str(home / "dvc-state"),
        AWS_EC2_METADATA_DISABLED="true",
        GIT_CONFIG_GLOBAL=str(home / "gitconfig"),
    )
    (home / "gitconfig").write_text("[user]\nname = krepro tests\nemail = tests@krepro.invalid\n")


@pytest.fixture(scope="session")
def toolchain():
    pinned = toolchains_of(Workspace(CHECKOUT))[0]
    if not pinned.python.exists():
        pytest.skip("the toolchain is not installed; run `krepro toolchain install`")
    return pinned


@pytest.fixture(scope="session")
def optional_part():
    """Finds a file of the conda-forge packages that `.ci/run` installs. CI may skip nothing."""

    def find(pattern, package):
        prefix = Path(os.environ.get("KREPRO_TEST_PREFIX", CHECKOUT / "build/ci"))
        found = sorted(prefix.glob(pattern))
        if not found:
            reason = f"needs conda-forge's {package} in KREPRO_TEST_PREFIX, as .ci/run installs it"
            (pytest.fail if "KREPRO_TEST_PREFIX" in os.environ else pytest.skip)(reason)
        return found[0].resolve()

    return find


@pytest.fixture(scope="session")
def program():
    """Finds a program of one of the Debian packages that `.ci/run` installs."""

    def find(name):
        found = shutil.which(name)
        if found is None:
            (pytest.fail if "KREPRO_TEST_PREFIX" in os.environ else pytest.skip)(
                f"needs {name} on PATH"
            )
        return found

    return find


@pytest.fixture
def empty(tmp_path):
    return Project.create(tmp_path / "project")


@pytest.fixture
def unbuilt(empty):
    """One op with four objects, declared but not compiled."""
    empty.add_op(SCALE)
    return empty


@pytest.fixture(scope="session")
def pristine(tmp_path_factory, toolchain):
    """That op after `snakemake`, committed. Read it only; tests that change it use `built`."""
    project = Project.create(tmp_path_factory.mktemp("pristine") / "project")
    project.add_op(SCALE)
    project.first_run = project.sh("snakemake")
    project.commit("Add scale")
    return project


@pytest.fixture(scope="session")
def _tiny(tmp_path_factory, toolchain):
    project = Project.create(tmp_path_factory.mktemp("tiny") / "project")
    add_builder(project, "rocke/k", "from factor import VALUE\nreturn VALUE", rows=(1, 5))
    project.write("rocke/k/factor.py", "VALUE = 1\n")
    project.regenerate()
    project.commit("Add k")
    return project


@pytest.fixture
def tiny(_tiny, tmp_path):
    """The op `rocke/k`, regenerated and committed. Its objects `k1` and `k5` compile in a blink."""
    return _tiny.copy(tmp_path / "tiny")


@pytest.fixture
def built(pristine, tmp_path):
    return pristine.copy(tmp_path / "built")
