import hashlib
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from krepro.common.input_tree import input_digest

PIECES = [
    b"\r\n",
    b"\r\n",
    b"\n",
    b"\r",
    b"a",
    b"x" * 127,
    b"\x00",
    b"\x01",
    b"\x1a",
    b"\t",
    b"\xe9",
    b"\x7f",
]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    subprocess.run(["git", "init", "-q", folder], check=True)
    return folder


@settings(max_examples=80)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map(b"".join))
def test_line_endings_are_folded_exactly_where_git_folds_them(repository, content):
    def stored(*options):
        command = ["git", "-c", "core.autocrlf=input", "hash-object", "--stdin", *options]
        return subprocess.run(
            command, input=content, cwd=repository, capture_output=True, check=True
        ).stdout

    is_folded = input_digest(content) != hashlib.sha256(content).hexdigest()
    assert is_folded == (stored("--path=table") != stored("--no-filters"))
