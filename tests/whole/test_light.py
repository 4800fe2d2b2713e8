"""The light install of docs/reference/light-install.md: krepro with the packages of light.lock alone."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from krepro.cli.failures import exit_code_of
from support import CHECKOUT, SHARDS, Outcome, Project
from support.light import PACKAGES, environment_with, light_install

ARCHIVE = f"{SHARDS}/gfx942/kpack/hip_kernel_provider_gfx942.kpack"
FOLDER = "rocke/store/gfx942"
OBJECT = f"{FOLDER}/store_12.hsaco"
OUTPUTS = ("build/descriptors", "build/install")
# These run in order, from an empty build/. Each must print under Wine what it prints on Linux.
ON_WINDOWS = [
    "gate",
    "descriptors",
    "pack",
    "check-shards",
    "status",
    "cmake plan",
]
VERIFY = "verify v1 --key key.pub"


def documented(language):
    """The commands in that block of the page."""
    page = (CHECKOUT / "docs/reference/light-install.md").read_text()
    return re.search(rf"(?s)```{language}\n(.*?)```", page)[1].splitlines()


def requirements(lock):
    """Each requirement of a lock with its hashes, by name."""
    text = (CHECKOUT / "workflow/envs" / lock).read_text().replace("\\\n", "")
    lines = re.sub(r" ; .*?(?= +--hash)", "", text).splitlines()  # Markers depend on who needs it.
    return {line.partition("==")[0]: line.split() for line in lines}


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    """Runs a command with those packages, and needs no network to set that up."""
    krepro = light_install(tmp_path_factory.mktemp("light"))
    return lambda project, command, **env: project.sh(f"{krepro} {command}", check=False, **env)


@pytest.fixture
def source(tmp_path):
    """A copy of this checkout, to install from."""
    copy = Project(tmp_path / "source")
    for name in Project(CHECKOUT).sh("git ls-files -co --exclude-standard").out.splitlines():
        if (CHECKOUT / name).is_file():
            copy.write(name, (CHECKOUT / name).read_bytes())
    return copy


def test_the_lock_has_some_of_the_pipelines_packages_with_the_same_hashes():
    pipeline = requirements("pipeline.lock")
    assert requirements("light.lock") == {name: pipeline[name] for name in PACKAGES}


def test_make_and_the_page_give_the_same_commands():
    made = Project(CHECKOUT).sh("make --dry-run light PYTHON=python3").out
    assert "\n".join(documented("sh")) in made.replace(" --quiet --disable-pip-version-check", "")
    for linux, windows in zip(documented("sh"), documented("bat"), strict=True):
        assert linux.split()[1:] == windows.split()[1:]


@pytest.mark.parametrize(
    "command",
    [
        "gate",
        "descriptors --check",
        "pack",
        "check-shards",
        "status",
        "trace gfx942/store_12",
        f"trace {ARCHIVE}",
        "audit",
        "audit --no-data",
        "report",
        "cmake switches",
        "cmake plan",
        f"kpack list {ARCHIVE}",
        f"kpack extract {ARCHIVE} --out ../out",
        "split build/install ../out",
    ],
)
def test_a_consumers_command_answers_as_in_a_full_install(frozen, light, command):
    shutil.rmtree(frozen / "build/attestations")
    outcome = light(frozen, command)
    shutil.rmtree(frozen / "../out", ignore_errors=True)
    assert outcome.code == 0
    assert outcome == frozen.krepro(*command.split())


@pytest.mark.parametrize(
    ("harm", "code", "repair"),
    [
        (f"rm -r {FOLDER}", "data-not-pulled", f"dvc pull {FOLDER}.dvc"),
        (f"rm {OBJECT}", "data-missing", f"dvc pull --force {FOLDER}.dvc"),
        (f"echo >>{OBJECT}", "data-damaged", f"rm {OBJECT} && dvc pull --force {FOLDER}.dvc"),
    ],
)
@pytest.mark.long
def test_without_dvc_the_advice_for_bad_data_is_to_pull(frozen, light, harm, code, repair):
    frozen.sh(f"rm -r build/attestations .dvc/cache && {harm}")
    for command in ("gate", "pack", "status", "audit"):
        outcome = light(frozen, f"{command} --json")
        repairs = [each["repair"] for each in outcome.json["findings"] if each["code"] == code]
        assert (outcome.code, repairs) == (1, [repair]), command
    assert (
        repair in light(frozen, "cmake plan").json["missing" if "not-pulled" in code else "stale"]
    )
    for command in ("descriptors", "check-shards", "trace gfx942/store_12"):
        assert light(frozen, command).code == frozen.krepro(*command.split()).code, command
    frozen.sh(repair)
    assert light(frozen, "audit").code == 0


def test_a_clone_is_told_to_pull_and_then_packs_the_same_shards(frozen, light, tmp_path):
    clone = frozen.clone(tmp_path / "consumer")
    for command in ("gate", "status"):
        findings = light(clone, f"{command} --json").json["findings"]
        repairs = [each["repair"] for each in findings if each["code"] == "data-not-pulled"]
        assert len(repairs) == 10 and all(each.startswith("dvc pull ") for each in repairs)
    shutil.copytree(frozen / ".dvc-remote", clone / ".dvc-remote")
    clone.sh("dvc pull")
    assert light(clone, "pack").code == 0
    assert clone.tree(SHARDS) == frozen.tree(SHARDS)


@pytest.mark.parametrize(
    ("command", "module"),
    [
        ("diff HEAD~1", "pandas"),
        ("publish", "dvc"),
        ("audit --no-data --remote", "dvc"),
        ("import external/saxpy/gfx942 --op theirs --origin a --license MIT", "dvc"),
        ("attest", "google"),
        ("audit", "google"),
        ("release --out ../v1", "cyclonedx"),
    ],
)
def test_an_absent_package_is_an_error_with_its_repair(frozen, light, command, module):
    if command == "attest":  # or its failure would also quarantine them, and say so
        shutil.rmtree(frozen / "build/attestations")
    outcome = light(frozen, f"{command} --json")
    assert (outcome.code, outcome.json["ok"]) == (2, False)
    assert outcome.err == f"krepro: error: {outcome.json['error']}\n"
    assert repr(module) in outcome.err and "`pip install .`" in outcome.err


def test_a_release_is_verified_with_its_key_and_no_other_program(receiver, light):
    outcome = light(receiver, VERIFY, PATH="")
    assert outcome.code == 0 and outcome == receiver.krepro(*VERIFY.split())


def test_an_unsigned_attestation_does_not_pass_unread_either(frozen, light):
    assert frozen.krepro("attest").code == 0
    outcome = light(frozen, "audit")
    assert outcome.code == 2 and "verify attestations" in outcome.err


def test_the_stages_job_does_not_take_an_absent_dvc_for_a_failed_stage(frozen, light):
    outcome = light(frozen, "job stages any")
    assert outcome.code == 2 and "'dvc'" in outcome.err


def test_the_lack_of_one_of_its_packages_is_such_an_error_too(frozen, tmp_path):
    krepro = environment_with(tmp_path / "bare", ["krepro"])
    outcome = frozen.sh(f"{krepro} gate --json", check=False)
    assert outcome.code == 2 and "needs the Python module" in outcome.json["error"]


def test_a_missing_module_of_krepros_own_stays_a_bug():
    with pytest.raises(ModuleNotFoundError):
        exit_code_of(lambda: importlib.import_module("krepro.nonesuch"))


def test_pip_is_not_the_repair_for_a_module_that_windows_lacks(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "fcntl", None)
    assert exit_code_of(lambda: importlib.import_module("fcntl")) == 2
    assert "run it on Linux" in capsys.readouterr().err


@pytest.mark.long
def test_make_light_installs_a_krepro_that_packs_and_verifies(source, frozen, receiver):
    source.sh(f"make light PYTHON='{sys.executable}'")
    listed = source.sh(
        ".venv-light/bin/python -m pip list --disable-pip-version-check --format json"
    )
    names = {each["name"].lower() for each in listed.json} - {"pip", "setuptools"}
    assert names == {"krepro", *PACKAGES}
    receiver.sh(f"krepro {VERIFY}", PATH=f"{source.root}/.venv-light/bin")

    shards = frozen.tree(SHARDS)
    shutil.rmtree(source / "workflow")
    shutil.rmtree(frozen / "build")
    frozen.sh(
        'krepro pack && krepro check-shards && test -f "$(krepro cmake dir)/Krepro.cmake"',
        PATH=f"{source.root}/.venv-light/bin:/usr/bin:/bin",
    )
    assert frozen.tree(SHARDS) == shards


def as_on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture
def wine(program, tmp_path):
    """Runs a Windows program in a folder. It has conda-forge's Python on PATH, and no index."""
    loader = program("wine")
    server = program("wineserver")
    prefix = os.environ.get("KREPRO_TEST_PREFIX", CHECKOUT / "build/ci")
    python = Path(f"{prefix}-windows")
    wheels = Path(f"{prefix}-windows-wheels")
    for part in (python / "python.exe", wheels):
        if not part.exists():
            pytest.skip(f"needs {part}, as .ci/run installs it")

    home = tmp_path / "wine"
    (home / "prefix").mkdir(parents=True)
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "WINEPREFIX": str(home / "prefix"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",  # no Mono, Gecko or menus
        "WINEPATH": f"{as_on_windows(python)};{as_on_windows(python / 'Library/bin')}",
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": as_on_windows(wheels),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }

    def control(*words, check=True):
        """With no pipes: what stays in the background would hold them open."""
        nothing = subprocess.DEVNULL
        subprocess.run(
            words, env=variables, stdout=nothing, stderr=nothing, check=check, timeout=300
        )

    def run(folder, *words):
        done = subprocess.run(
            [loader, *words],
            cwd=folder,
            env=variables,
            input="",
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, f"{words}\n{done.stdout}{done.stderr}"
        return Outcome(done.returncode, done.stdout, done.stderr)

    try:
        # It outlasts the pauses between commands, but ends by itself if the tests are killed.
        control(server, "--persistent=60")
        control(loader, "wineboot", "--init")
        yield run
    finally:
        control(server, "--kill", check=False)  # only that of this WINEPREFIX
        control(server, "--wait")
        shutil.rmtree(home)


@pytest.mark.long
def test_windows_packs_the_same_bytes_as_linux(wine, source, frozen, receiver, tmp_path):
    for command in documented("bat"):
        wine(source.root, "cmd", "/c", command)
    krepro = source / ".venv-light/Scripts/krepro.exe"

    shutil.rmtree(frozen / "build")
    windows = Project(shutil.copytree(frozen.root, tmp_path / "on windows"))
    for command in ON_WINDOWS:
        words = shlex.split(command)
        assert wine(windows.root, krepro, *words) == frozen.krepro(*words), command
    for folder in OUTPUTS:
        assert windows.tree(folder) == frozen.tree(folder) != {}
    assert windows.dirty() == ""
    # No key, because cryptography's wheel needs bcryptprimitives.dll, which Wine 8 lacks.
    assert wine(receiver.root, krepro, "verify", "v1") == receiver.krepro("verify", "v1")
