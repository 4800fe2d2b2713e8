import json
import re

import jsonschema
import pytest
import yaml

from krepro.model import schema
from support import CHECKOUT


@pytest.mark.parametrize("name", ["op", "params"])
def test_the_published_schemas_accept_this_repository(name):
    published = schema.published(name)
    files = [*CHECKOUT.glob("*/*/op.yaml")] if name == "op" else [CHECKOUT / "params.yaml"]
    assert files
    for file in files:
        document = json.loads(json.dumps(yaml.safe_load(file.read_text())))
        jsonschema.validate(document, published)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(document | {"misspelt": 1}, published)


def find_keys(rule, prefix=""):
    """Yield the dotted name and the rule of every key that a schema names."""
    for name, key_rule in rule.get("properties", {}).items():
        yield prefix + name, key_rule
        yield from find_keys(key_rule, f"{prefix}{name}.")
    if "items" in rule:
        yield from find_keys(rule["items"], prefix)
    if isinstance(rule.get("additionalProperties"), dict):
        yield from find_keys(rule["additionalProperties"], f"{prefix}*.")
    for name, definition in rule.get("$defs", {}).items():
        yield from find_keys(definition, f"{name}.")


@pytest.mark.parametrize("name", ["op", "params"])
def test_every_key_has_a_description_that_fits_in_a_markdown_table(name):
    for key, rule in find_keys(schema.published(name)):
        assert re.fullmatch(r"[^|\n]+\.", rule.get("description", "")), key


def test_the_manuals_word_for_a_key_leads_to_the_key(unbuilt):
    unbuilt.edit("flydsl/scale/op.yaml", "instances:", "rows:")
    assert "did you mean 'instances'?" in unbuilt.krepro("status").err
