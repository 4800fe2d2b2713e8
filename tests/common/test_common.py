from krepro.common.cells import is_ambiguous_number
from krepro.common.digests import digest_of, source_digest
from krepro.common.inputs import Input, Kind, without_implied


def test_a_digest_ignores_the_order_of_keys_but_not_the_type_of_a_number():
    assert digest_of({"a": 1, "b": 2}) == digest_of({"b": 2, "a": 1})
    assert len({digest_of(value) for value in (1, 1.0, True)}) == 3


def test_line_endings_count_only_in_binary_files():
    assert source_digest(b"a\r\n") == source_digest(b"a\n")
    assert source_digest(b"\0\r\n") != source_digest(b"\0\n")


def test_a_number_is_ambiguous_only_if_it_could_have_a_thousands_separator():
    cells = ("16.000", "16.0", "0.000", "1600.000", "16.001")
    assert list(filter(is_ambiguous_number, cells)) == ["16.000"]


def test_an_input_that_others_imply_is_left_out():
    kept = {
        Input("op/k.py", Kind.FILE, "0"),
        Input("op/m", Kind.IMPORT),
        Input("op/x", Kind.ABSENT),
    }
    implied = {Input("op", Kind.FOLDER), Input("op/m.py", Kind.ABSENT)}
    assert without_implied(frozenset(kept | implied)) == kept
