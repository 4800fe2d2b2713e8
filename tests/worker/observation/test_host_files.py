from support.tiny import add_builder


def test_the_hosts_files_and_programs_are_hidden_except_for_posix_utilities(
    empty, tmp_path, toolchain
):
    body = (
        "import os, shutil\n"
        f"paths = '/etc/passwd', '/proc/cpuinfo', '{tmp_path}/there'\n"
        "programs = [bool(shutil.which(name)) for name in ('git', 'sed')]\n"
        "raise ValueError([*map(os.path.exists, paths), *programs, os.listdir('/tmp')])"
    )
    (tmp_path / "there").touch()
    add_builder(empty, "rocke/k", body)
    assert "[False, False, False, False, True, []]" in empty.compile()["k1"].cause


def test_a_file_that_was_hidden_is_not_overwritten(empty, tmp_path, toolchain):
    (tmp_path / "tuned").write_text("256")
    body = f"kept = Path('{tmp_path}/tuned')\nif not kept.exists():\n    kept.write_text('64')\nreturn 1"
    add_builder(empty, "rocke/k", body)
    assert "sees nothing outside" in empty.compile()["k1"].cause
    assert (tmp_path / "tuned").read_text() == "256"


def test_line_endings_count_in_python_that_another_program_reads(empty, toolchain):
    empty.write("rocke/k/table.py", "1\n")
    body = "import subprocess\nreturn len(subprocess.check_output(['cat', HERE / 'table.py']))"
    add_builder(empty, "rocke/k", body)
    empty.regenerate()
    empty.write("rocke/k/table.py", "1\r\n")
    assert empty.krepro("status", "--json").findings == {("stale-source", "rocke/k/table.py")}
