from support.tiny import add_builder


def test_no_object_sees_what_another_left_in_its_process_or_its_home(empty, toolchain):
    body = (
        "import os\n"
        "mark = Path.home() / 'mark'\n"
        "assert not mark.exists() and 'MARK' not in os.environ\n"
        "mark.touch()\n"
        "os.environ['MARK'] = '1'\n"
        "return 1"
    )
    add_builder(empty, "rocke/k", body, rows=(1, 2, 3))
    assert empty.regenerate().compiled == 3
