"""Test the small formats, each against a reader or a writer that is not krepro's."""

import gzip
import hashlib
import json
import subprocess

import pytest
import yaml

from krepro.errors import FormatError
from krepro.formats import json_text, pointer, sha256sums, sidecar, yaml_edit
from krepro.formats.paths import stays_inside
from support.counting import peak_bytes


@pytest.mark.parametrize("size", [1, 0xFFFF, 0x10000, 200_000])
def test_a_sidecar_is_gzip(size):
    text = bytes(number % 251 for number in range(size))
    assert gzip.decompress(sidecar.write(text)) == text


def test_digests_are_what_sha256sum_writes(tmp_path):
    (tmp_path / "a b").write_text("one")
    expected = subprocess.check_output(["sha256sum", "a b"], cwd=tmp_path)
    digests = {"a b": hashlib.sha256(b"one").hexdigest()}
    assert (sha256sums.write(digests), sha256sums.read(expected)) == (expected, digests)


@pytest.mark.parametrize("remote", ["ingestor", "007", None])
def test_a_pointer_is_yaml_that_reads_back(remote):
    written = pointer.Pointer("gfx942", pointer.contents_of({"a": "0" * 32}, 3), remote)
    assert yaml.safe_load(written.to_bytes())["outs"][0].get("remote") == remote
    assert pointer.read(written.to_bytes()) == written


def test_an_outline_is_the_same_json_with_a_line_for_each_item():
    document = {"a": [{"b": [1, 2]}, {}], "c": []}
    text = json_text.outline(document, depth=2)
    assert json.loads(text) == document and b'\n    {"b": [1, 2]},\n' in text


@pytest.mark.parametrize("text", [b'{"a": 1, "a": 1}', b'{"a": NaN}', b"[]", b"[" * 100_000])
def test_loose_json_is_refused(text):
    with pytest.raises(FormatError):
        json_text.read_object(text)


def test_an_edit_keeps_the_comments_and_quotes_what_yaml_would_misread():
    edited = yaml_edit.with_values(b"# why\na: 1  # one\n", {"a": "2", "b": "x"})
    assert edited == (b'# why\na: "2"  # one\nb: x\n', False)


def test_a_path_that_could_leave_its_folder_on_any_system_is_refused():
    paths = ["a/b.c", "../a", "a/../../b", "/a", "a\\b", "C:a", "a//b", "a\n"]
    assert list(filter(stays_inside, paths)) == ["a/b.c"]


def test_equal_lists_are_shared_only_if_their_types_are_equal_too():
    text = b'{"a": [{"n": 1}], "b": [{"n": 1}], "c": [{"n": true}], "d": [{"n": 1.0}]}'
    document = json_text.read_object(text, shares_lists=True)
    assert document["a"] is document["b"] and json.dumps(document).encode() == text


def test_sharing_lists_does_not_copy_a_value_for_each_level_around_it():
    text = b'{"a": [' * 200 + b'"%s"' % (b"x" * 100_000) + b"]}" * 200
    assert peak_bytes(lambda: json_text.read_object(text, shares_lists=True)) < 15 * len(text)
