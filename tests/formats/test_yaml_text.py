import pytest

from krepro.errors import FormatError
from krepro.formats import yaml_text


def nested(levels):
    return b"[" * levels + b"]" * levels


def test_nesting_is_refused_one_level_past_the_limit_even_through_an_alias():
    assert yaml_text.read(nested(32), "f").depth == 32
    for text in (nested(33), b"a: &a " + nested(31) + b"\nb: [*a]"):
        with pytest.raises(FormatError, match="nested more than 32 levels deep"):
            yaml_text.read(text, "f")


def test_scalars_follow_yaml_1_2():
    values = yaml_text.read(b"[no, 1e-5, 0x10, '7', ~, 010]", "f").plain()
    assert values == ["no", 1e-5, 16, "7", None, 10]
