"""Environments that have only some of the installed packages, and need no network to be set up."""

import importlib.util
import venv
from pathlib import Path

PACKAGES = {
    "cffi",
    "cryptography",
    "msgpack",
    "pycparser",
    "pyyaml",
    "securesystemslib",
    "zstandard",
}


def environment_with(folder, modules):
    """The `krepro` command of a new environment, which has links to these modules and no others."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for module in modules:
        origin = Path(importlib.util.find_spec(module).origin)
        place = origin.parent if origin.stem == "__init__" else origin
        (packages / place.name).symlink_to(place)
    return f"'{folder}/bin/python' -I -m krepro"


def light_install(folder):
    """The `krepro` command of a new environment with only the packages of the light install."""
    return environment_with(folder, ["krepro", "yaml", "_cffi_backend", *(PACKAGES - {"pyyaml"})])
