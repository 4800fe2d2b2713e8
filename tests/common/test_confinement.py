"""Test what another commit's code can reach in a rebuild, on the test's own servers and files."""

import contextlib
import socket
import subprocess
import sys

import pytest

from krepro.common import confinement
from support import without_call

OP = "rocke/k"
LANDLOCK = 444


@pytest.fixture(autouse=True)
def _require_confinement():
    if obstacle := confinement.unavailable_reason():
        pytest.skip(obstacle)


def test_a_rebuild_cannot_write_outside_its_copy(tiny, tmp_path):
    attempts = [f"open('{tmp_path}/left', 'w')", f"os.system('echo >> {tmp_path}/precious')"]
    guarded_attempts = "".join(f"with suppress(OSError):\n    {attempt}\n" for attempt in attempts)
    tiny.append(
        f"{OP}/factor.py", f"import os\nfrom contextlib import suppress\n{guarded_attempts}"
    )
    tiny.regenerate()
    tiny.commit()
    (tmp_path / "left").unlink()
    (tmp_path / "precious").write_text("keep")
    assert tiny.krepro("rebuild", "k1").code == 0
    assert not (tmp_path / "left").exists() and (tmp_path / "precious").read_text() == "keep"

    refused = tiny.sh(f"{without_call(LANDLOCK)} krepro rebuild k1 --json", check=False)
    assert (refused.code, refused.json["verdict"]) == (2, "unchecked")
    assert "--unconfined" in refused.err
    assert not (tmp_path / "left").exists()
    tiny.sh(f"{without_call(LANDLOCK)} krepro rebuild k1 --unconfined")
    assert (tmp_path / "left").exists()


@pytest.mark.slow
def test_a_confined_process_reads_no_key_and_sends_nothing(tmp_path):
    (tmp_path / "key").write_text("secret")
    (tmp_path / "copy").mkdir()
    with (
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unix,
        contextlib.chdir(tmp_path),
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind("listener")
        attempts = [
            "open('key').read()",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            "socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', 'listener')",
            "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', 'listener')",
        ]
        confine = "confine_the_server(Sandbox([], ['copy']))"
        for attempt in attempts:
            assert run_python(attempt).returncode == 0
            assert "PermissionError" in run_python(f"{confine}; {attempt}").stderr
        assert (
            run_python(f"{confine}; pathlib.Path('copy/new').touch(); open('copy/new')").returncode
            == 0
        )


def run_python(statements):
    imports = (
        "import pathlib, socket; from krepro.common.confinement import Sandbox, confine_the_server"
    )
    return subprocess.run(
        [sys.executable, "-c", f"{imports}; {statements}"], capture_output=True, text=True
    )


def test_an_op_that_uses_a_semaphore_can_be_rebuilt(tiny):
    tiny.append(f"{OP}/factor.py", "import multiprocessing\nLOCK = multiprocessing.Lock()\n")
    tiny.regenerate()
    tiny.commit()
    assert tiny.krepro("rebuild", "k1", "--json").json["verdict"] == "identical"
