"""The enum, the docs' table, the checks and the tests all have the same codes."""

import re

from krepro.model.finding import Code
from support import CHECKOUT


def text_of(folder):
    return "".join(path.read_text() for path in (CHECKOUT / folder).rglob("*.py"))


def test_the_docs_explain_each_code_once():
    table = (CHECKOUT / "docs/checks.md").read_text().partition("## Codes")[2]
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", table)
    assert sorted(re.findall(r"`(.*?)`", " ".join(first_cells))) == sorted(Code)


def test_a_check_reports_each_code():
    assert (
        set(re.findall(r"\bCode\.([A-Z_]+)", text_of("workflow/krepro"))) == Code.__members__.keys()
    )


def test_a_test_expects_each_code():
    tests = text_of("tests")
    assert [code for code in Code if f'"{code}"' not in tests] == []
