import gc
import os
import shutil
import sys
import tarfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from krepro.model.workspace import Workspace
from krepro.toolchain import environment
from krepro.toolchain.setup import toolchains_of
from support import ASSEMBLY, CHECKOUT, HIP, SCALE, Project
from support.kernels import add_twice
from support.minio import Minio
from support.provider import Tree
from support.releases import publish_and_release
from support.tiny import add_builder, add_measured, set_measures

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150
)
settings.load_profile("seeded")


# A test that needs one of these takes seconds, and so is left out of `make quick`.
_SLOW_FIXTURES = {"toolchain", "program", "optional_part", "frozen", "second_release", "_adopted"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # The collector need not scan the many modules and tests again and again.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_skipping_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skipping_in_ci((yield))


def _without_skipping_in_ci(report):
    """CI installs every part, so a skip there is a test that has stopped running unnoticed."""
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"{reason}. CI may skip nothing."
    return report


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
        KREPRO_CACHE_DIR=str(home / "cache"),
    )
    for name in ("KREPRO_SHARED_CACHE", "KREPRO_SHARED_CACHE_WRITE"):
        os.environ.pop(name, None)
    (home / "gitconfig").write_text("[user]\nname = krepro tests\nemail = tests@krepro.invalid\n")


@pytest.fixture(autouse=True)
def _no_compiler_unless_asked_for(request, tmp_path_factory, monkeypatch):
    """So `make quick`, which leaves out what uses `toolchain`, passes where none is installed."""
    if "toolchain" not in request.fixturenames:
        monkeypatch.setenv("KREPRO_TOOLCHAIN_DIR", str(tmp_path_factory.mktemp("toolchains")))


@pytest.fixture(scope="session")
def toolchain():
    installed = toolchains_of(Workspace(CHECKOUT))[0]
    if not installed.python.exists():
        pytest.skip("the toolchain is not installed; run `krepro toolchain install`")
    installed.require()

    # No test changes this toolchain, so the tests' own process need not hash it for each compile.
    def find_changed_file(packages, *arguments, original=environment._find_changed_file):
        return None if packages.is_relative_to(installed.folder) else original(packages, *arguments)

    with mock.patch.object(environment, "_find_changed_file", find_changed_file):
        yield installed


@pytest.fixture(scope="session")
def optional_part():
    """Finds a file of the conda-forge packages that `.ci/run` installs."""

    def find(pattern, package):
        prefix = Path(os.environ.get("KREPRO_TEST_PREFIX", CHECKOUT / "build/ci"))
        found = sorted(prefix.glob(pattern))
        if not found:
            pytest.skip(
                f"needs conda-forge's {package} in KREPRO_TEST_PREFIX, as .ci/run installs it"
            )
        return found[0].resolve()

    return find


@pytest.fixture(scope="session")
def program():
    """Finds a program of one of the Debian packages that `.ci/run` installs."""

    def find(name):
        return shutil.which(name) or pytest.skip(f"needs {name} on PATH")

    return find


@pytest.fixture
def minio(optional_part, tmp_path):
    server = Minio(optional_part("bin/minio", "minio-server"), tmp_path / "minio")
    server.start()
    yield server
    server.kill()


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


@pytest.fixture(scope="session")
def _twice(_tiny, tmp_path_factory):
    project = _tiny.copy(tmp_path_factory.mktemp("twice") / "project")
    add_twice(project)
    project.regenerate()
    project.commit("Add twice")
    return project


@pytest.fixture
def twice(_twice, tmp_path):
    """`tiny` with `external/twice`, a HIP op that has a reference; regenerated and committed."""
    return _twice.copy(tmp_path / "twice")


@pytest.fixture(scope="session")
def _evolved(_tiny, tmp_path_factory):
    project = _tiny.copy(tmp_path_factory.mktemp("evolved") / "project")
    add_measured(project, "external/old")
    project.regenerate()
    project.commit("Add")
    set_measures(project, "external/old", SPILLS=268, SCRATCH=64, VGPRS=256)
    project.commit("Spill")
    project.sh("git mv external/old external/new")
    project.commit("Move")
    project.edit("external/new/op.yaml", "name: m", "name: n")
    set_measures(project, "external/new")
    project.commit("Rename")
    set_measures(project, "external/new", SPILLS=4)
    project.commit("Improve")
    return project


@pytest.fixture
def evolved(_evolved, tmp_path):
    """`tiny` with five more commits, in which `external/old/gfx942/m` becomes `external/new/gfx942/n`."""
    return _evolved.copy(tmp_path / "evolved")


@pytest.fixture
def built(pristine, tmp_path):
    return pristine.copy(tmp_path / "built")


@pytest.fixture
def examples(empty, toolchain):
    """The example ops in HIP and assembly, declared but not compiled."""
    for op in (HIP, ASSEMBLY):
        empty.add_op(op, CHECKOUT / "examples" / op)
    return empty


@pytest.fixture
def vendor(tiny, tmp_path):
    """A folder to import, with one object and a licence."""
    (tmp_path / "vendor").mkdir()
    shutil.copy(tiny / "rocke/k/gfx942/k1.hsaco", tmp_path / "vendor/a.co")
    (tmp_path / "vendor/LICENSE").write_text("Theirs.")
    return tmp_path / "vendor"


@pytest.fixture(scope="session")
def _packed(_tiny, tmp_path_factory):
    project = _tiny.copy(tmp_path_factory.mktemp("packed") / "project")
    project.write("rocke/k/rows.csv", "n\n9\n")
    project.write("rocke/k/NOTICE", "Free.\n")
    project.append("rocke/k/op.yaml", "  - {table: rows.csv}\nnotice: NOTICE\n")
    project.append("rocke/k/factor.py", "try:\n    import tuned\nexcept ImportError:\n    pass\n")
    add_builder(project, "rocke/second")
    project.regenerate()
    project.krepro("pack")
    project.commit()
    return project


@pytest.fixture
def packed(_packed, tmp_path):
    """`tiny` with a table, a notice, an optional import and a second op; packed and committed."""
    return _packed.copy(tmp_path / "packed")


@pytest.fixture(scope="session")
def released(_twice, tmp_path_factory):
    """A published workspace as `project`, and its signed release as `folder`. Read them only."""
    return publish_and_release(_twice, tmp_path_factory.mktemp("released"))


@pytest.fixture
def publisher(released, tmp_path):
    """A copy of that workspace, with the same remote."""
    return released.project.copy(tmp_path / "publisher")


@pytest.fixture
def receiver(released, tmp_path):
    """A folder that is no clone, with a copy of the release as `v1` and the public key as `key.pub`."""
    shutil.copytree(released.folder, tmp_path / "receiver/v1")
    shutil.copy(released.public, tmp_path / "receiver/key.pub")
    return Project(tmp_path / "receiver")


def _unpacked(release, place):
    with tarfile.open(CHECKOUT / f"tests/earlier_releases/{release}.tar.gz") as archive:
        archive.extractall(place, filter="data")
    return Project(place / "workspace")


@pytest.fixture
def frozen(tmp_path):
    """The first release's workspace, with objects and shards of every producer. It needs no compiler."""
    return _unpacked("e3b011f", tmp_path)


@pytest.fixture
def second_release(tmp_path):
    """The workspace of 936f22a, with the faults of that release in it. See `earlier_releases/freeze.sh`."""
    return _unpacked("936f22a", tmp_path)


@pytest.fixture
def upstream(tmp_path):
    """A descriptor root in the provider's authored form, with the op `FlyDSL/norm`."""
    tree = Tree(tmp_path / "descriptors")
    tree.author("FlyDSL/norm")
    return tree


@pytest.fixture(scope="session")
def _adopted(tmp_path_factory):
    top = tmp_path_factory.mktemp("adopted")
    Tree(top / "descriptors").author("FlyDSL/norm")
    project = Project.create(top / "project")
    project.cache.mkdir()
    project.edit("params.yaml", "archive: hip_kernel_provider", "archive: ours")
    project.edit("params.yaml", "provider: portable", "provider: heuristic")
    project.krepro("adopt", top / "descriptors")
    project.commit("Adopt norm")
    return project


@pytest.fixture
def adopted(_adopted, tmp_path):
    """That op as `external/norm`, committed, for archives called `ours`. It needs no compiler."""
    return _adopted.copy(tmp_path / "adopted")


@pytest.fixture(scope="session")
def _launchers(tmp_path_factory, toolchain):
    project = Project.create(tmp_path_factory.mktemp("launchers") / "project")
    project.add_op("flydsl/launchers")
    project.regenerate()
    project.commit()
    return project


@pytest.fixture
def launchers(_launchers, tmp_path):
    """A FlyDSL op with a row for each way of launching; regenerated and committed."""
    return _launchers.copy(tmp_path / "launchers")


@pytest.fixture(scope="session")
def bench(tmp_path_factory, toolchain):
    from support.bench import Bench

    return Bench(tmp_path_factory.mktemp("bench"))


@pytest.fixture(scope="session")
def workshop(tmp_path_factory, bench, program):
    from support.libraries import Workshop

    return Workshop(tmp_path_factory.mktemp("workshop"), bench, program)
