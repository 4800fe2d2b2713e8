from support.tiny import add_builder


def test_a_file_that_the_import_left_open_is_read_from_its_start_for_each_object(empty, toolchain):
    add_builder(empty, "rocke/k", "raise ValueError(FILE.read(1))", rows=(1, 2))
    empty.write("rocke/k/value", "ab")
    empty.append("rocke/k/kernel.py", "FILE = open(HERE / 'value', 'rb', buffering=0)\n")
    assert ["b'a'" in result.cause for result in empty.compile().values()] == [True, True]


def test_an_ordinary_source_is_imported_once_for_all_its_objects(empty, toolchain):
    add_builder(empty, "rocke/k", "raise ValueError(IMPORTER)", rows=(1, 2))
    empty.append("rocke/k/kernel.py", "import posix\nIMPORTER = posix.getpid()\n")
    assert len({result.cause for result in empty.compile().values()}) == 1
