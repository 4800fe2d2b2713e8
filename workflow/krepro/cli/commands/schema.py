"""`krepro schema`: print the JSON Schema of `op.yaml` or `params.yaml`."""

import json
from argparse import Namespace

from krepro.cli.menu import Menu


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "schema", run, "print a JSON Schema, for editors", example="op > op.schema.json", json=False
    )
    parser.add_argument("name", choices=("op", "params"), help="that of op.yaml or of params.yaml")


def run(arguments: Namespace) -> int:
    from krepro.model.schema import published

    print(json.dumps(published(arguments.name), indent=2))
    return 0
