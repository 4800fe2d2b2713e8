from support.tiny import add_builder


def test_the_hosts_files_and_programs_are_hidden_but_for_posix_utilities(
    empty, tmp_path, toolchain
):
    body = (
        "import os, shutil\n"
        f"paths = '/etc/passwd', '/proc/cpuinfo', '{tmp_path}/there'\n"
        "programs = [bool(shutil.which(each)) for each in ('git', 'sed')]\n"
        "raise ValueError([*map(os.path.exists, paths), *programs, os.listdir('/tmp')])"
    )
    (tmp_path / "there").touch()
    add_builder(empty, "rocke/k", body)
    assert "[False, False, False, False, True, []]" in empty.compile()["k1"].cause
