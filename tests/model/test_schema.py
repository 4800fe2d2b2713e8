import json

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
