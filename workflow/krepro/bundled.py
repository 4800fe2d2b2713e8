"""Files of this repository that a wheel carries along: the rules, the CMake module, templates."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# `pyproject.toml` copies them into the wheel under the paths that they have in a checkout.
ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parents[1]
