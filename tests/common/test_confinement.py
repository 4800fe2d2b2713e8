import socket

import pytest

from krepro.common import confinement
from support import without_call
from support.tiny import objects

OP = "rocke/k"
LANDLOCK = 444


def test_a_rebuild_can_neither_write_outside_nor_connect(tiny, tmp_path):
    if confinement.shortfall():
        pytest.skip(f"needs Landlock: {confinement.shortfall()}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempts = [
            f"open('{tmp_path}/left', 'w')",
            f"os.truncate('{tmp_path}/precious', 0)",
            f"os.system('echo >> {tmp_path}/precious')",
            f"socket.create_connection({server.getsockname()})",
        ]
        tries = "".join(f"with suppress(OSError):\n    {each}\n" for each in attempts)
        tiny.append(
            f"{OP}/factor.py", f"import os, socket\nfrom contextlib import suppress\n{tries}"
        )
        tiny.regenerate()
        tiny.commit()
        server.settimeout(0)
        for _ in objects(tiny):
            server.accept()[0].close()
        (tmp_path / "left").unlink()
        (tmp_path / "precious").write_text("keep")

        outcome = tiny.krepro("rebuild", "k1")
        assert (outcome.code, outcome.err) == (0, "")
        assert not (tmp_path / "left").exists() and (tmp_path / "precious").read_text() == "keep"
        with pytest.raises(BlockingIOError):
            server.accept()
        assert "nothing confined it" in tiny.sh(f"{without_call(LANDLOCK)} krepro rebuild k1").err
        assert (tmp_path / "left").exists()
