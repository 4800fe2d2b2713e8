"""Every finding code is documented, is reported by some check, and is expected by some test."""

import json
import pickle
import re

import pytest

from krepro.model.finding import Code, Group
from support import CHECKOUT


def read_python_files(folder):
    return "".join(path.read_text() for path in (CHECKOUT / folder).rglob("*.py"))


def split_sentences(text):
    assert text.endswith(".")
    return text.split(". ")


@pytest.mark.parametrize("code", Code)
def test_each_code_has_a_meaning_and_a_remedy(code):
    assert code.group in Group
    assert len(split_sentences(code.meaning)) <= 2
    assert len(split_sentences(code.remedy)) == 1
    # The manual puts both texts into a Markdown table, on a page that they cannot know.
    assert not re.search(r"\]\(|[|\n]", code.meaning + code.remedy)


def test_a_code_behaves_as_its_string():
    for code in Code:
        value = code.name.lower().replace("_", "-")
        assert code.value == str(code) == json.loads(json.dumps(code)) == value
        assert Code(value) is pickle.loads(pickle.dumps(code)) is code


def test_a_check_reports_each_code():
    reported = re.findall(r"\bCode\.([A-Z_]+)", read_python_files("workflow/krepro"))
    assert set(reported) == Code.__members__.keys()


def test_a_test_expects_each_code():
    tests = read_python_files("tests")
    assert [code for code in Code if f'"{code}"' not in tests] == []
