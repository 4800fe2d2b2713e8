import pytest

IN_FILE = "workflow/envs/toolchain.in"


@pytest.mark.parametrize(
    ("text", "is_ignored"),
    [
        ("flydsl==0.4.2  # older\n", True),
        ("\ufeffflydsl == 0.4.2\r\n", True),
        ("torch\n", True),
        ("torch==2.9.0+rocm6.4\n", True),
        ("a[x]; os_name == 'nt'  # [win]\ntoy.tar.bz2\nflydsl==v0.05\n", False),
        ("FlyDSL==0.5  # the same\nnumpy\n", False),
        ("# torch\n--no-index\nflydsl>=0.1\ncolorama; sys_platform == 'win32'\n", False),
        ("-f \\\n  wheels\ntoy-1.0-py3-none-any.whl\nflydsl==0.5-rc1\n", False),
    ],
)
def test_an_edit_that_was_not_locked_is_reported(empty, text, is_ignored):
    empty.write(IN_FILE, text)
    findings = empty.krepro("status", "--json").findings
    assert (("toolchain-not-locked", IN_FILE) in findings) == is_ignored


@pytest.mark.parametrize("file", [IN_FILE, "workflow/envs/toolchain.lock"])
def test_a_file_that_cannot_be_read_stops_no_command_that_does_not_need_it(adopted, file):
    adopted.write(IN_FILE, "flydsl\n")
    adopted.write(file, b"# J\xfcrgen\n")
    assert adopted.krepro("gate").code == 0


def test_a_regeneration_says_so_too(tiny):
    tiny.write(IN_FILE, "flydsl==0.4.2\n")
    assert "asks for flydsl 0.4.2" in tiny.sh("snakemake regen").err
