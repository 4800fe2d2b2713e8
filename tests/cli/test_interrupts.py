import socket

import pytest

from support.terminal import Terminal

pytestmark = pytest.mark.slow


HANGS = "import pathlib, time\npathlib.Path('{sign}').touch()\ntime.sleep(1000)\n"


def interrupt(terminal, has_come):
    terminal.read_until(has_come)
    assert terminal.process.poll() is None, terminal.text
    terminal.press_ctrl_c()
    code = terminal.finish()
    assert "Traceback" not in terminal.text and "Error" not in terminal.text, terminal.text
    return code


@pytest.mark.parametrize(
    "command", ["krepro compile k1", "snakemake regen", "snakemake regen --max-threads 1"]
)
@pytest.mark.long
def test_ctrl_c_ends_a_compile_that_hangs(tiny, tmp_path, command):
    sign = tmp_path / "sign"
    tiny.append("rocke/k/factor.py", HANGS.format(sign=sign))
    assert interrupt(Terminal(tiny, command), sign.exists) == 130


def test_ctrl_c_ends_threads_that_wait_for_a_silent_server(adopted):
    with socket.create_server(("127.0.0.1", 0)) as server:
        adopted.edit(
            ".dvc/config", "../.git/krepro/remote", f"http://127.0.0.1:{server.getsockname()[1]}"
        )
        terminal = Terminal(adopted, "krepro audit --remote", no_proxy="127.0.0.1")
        server.settimeout(60)
        with server.accept()[0]:
            assert interrupt(terminal, lambda: True) == 130


def test_ctrl_c_ends_a_command_that_swallows_it(empty, tmp_path):
    sign = tmp_path / "sign"
    swallows = HANGS.format(sign=sign).replace(
        "time.sleep(1000)",
        "while True:\n    try:\n        time.sleep(1000)\n    except BaseException:\n        pass",
    )
    empty.write("modules/yaml.py", swallows)
    assert (
        interrupt(Terminal(empty, "krepro status", PYTHONPATH=str(empty / "modules")), sign.exists)
        == 130
    )


@pytest.mark.long
def test_ctrl_c_ends_the_final_stages(adopted, tmp_path):
    sign = tmp_path / "sign"
    adopted.append("dvc.yaml", f"  own:\n    cmd: touch {sign} && sleep 1000\n")
    assert interrupt(Terminal(adopted, "snakemake"), sign.exists) == 130
