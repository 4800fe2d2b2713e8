"""Test `krepro toolchain lock` against a folder of real wheels, so that uv needs no index."""

import os
import zipfile
from pathlib import Path

import pytest

from support import REQUIREMENTS

IN_FILE = REQUIREMENTS.replace(".lock", ".in")


def add_wheel(project, name, version, requires=""):
    info = f"{name}-{version}.dist-info"
    path = project / f"workflow/envs/wheels/{name}-{version}-py3-none-any.whl"
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(
            f"{info}/METADATA",
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def project(empty):
    add_wheel(empty, "flydsl", "0.9.0", "Requires-Dist: helper\n")
    add_wheel(empty, "helper", "1.0")
    empty.write(IN_FILE, "\ufeff--no-index  # offline\r\n-f wheels\r\nflydsl\r\n")
    return empty


def test_a_lock_has_the_files_own_options_and_keeps_its_versions(project):
    (locked,) = project.krepro("toolchain", "lock", "--json").json["locks"]
    assert locked["packages"] == {"flydsl": "0.9.0", "helper": "1.0"}
    assert (
        (project / REQUIREMENTS).read_text().startswith("--no-index\n--find-links wheels\nflydsl==")
    )
    add_wheel(project, "helper", "2.0")
    assert "unchanged" in project.krepro("toolchain", "lock", IN_FILE).out
    project.edit(REQUIREMENTS, "helper==", "<<<<<<< ours\n=======\nhelper==")
    assert project.krepro("toolchain", "lock", "--json").json["locks"] == [locked]
    assert "is a folder" in project.krepro("toolchain", "lock", "/").err

    before = (project / REQUIREMENTS).read_text()
    project.append(IN_FILE, "absent\n")
    assert "could not be resolved" in project.krepro("toolchain", "lock").err
    assert "does not exist" in project.krepro("toolchain", "lock", "other.in").err
    assert (project / REQUIREMENTS).read_text() == before


def test_an_untested_release_is_refused_before_anything_is_installed(project):
    project.krepro("toolchain", "lock")
    refused = project.krepro("toolchain", "install")
    assert (
        refused.code == 2
        and "0.3.1, 0.3.4, 0.4.2, 0.5.0" in refused.err
        and "--untested" in refused.err
    )
    assert not list(Path(os.environ["KREPRO_TOOLCHAIN_DIR"]).iterdir())


@pytest.mark.long
def test_an_untested_release_is_installed_on_request(project):
    project.krepro("toolchain", "lock")
    assert "installed" in project.krepro("toolchain", "install", "--untested").out
    assert "verified" in project.krepro("toolchain", "install").out


def test_linked_files_stay_links_and_the_workspace_gets_the_new_versions(project):
    for name in ("toolchain.in", "toolchain.lock"):
        project.sh(f"cd workflow/envs && mv {name} real-{name} && ln -s real-{name} {name}")
    assert project.krepro("toolchain", "lock", IN_FILE).code == 0
    assert (project / REQUIREMENTS).is_symlink()
    assert "flydsl==0.9.0" in (project / REQUIREMENTS).read_text()
