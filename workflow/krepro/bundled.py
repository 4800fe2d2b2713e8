"""Files of this repository that a wheel carries along: the rules, the CMake module, templates."""

from pathlib import Path

PACKAGE = Path(__file__).parent
# `pyproject.toml` copies them into the wheel under the paths that they have in a checkout.
ROOT = PACKAGE / "_bundled" if (PACKAGE / "_bundled").is_dir() else PACKAGE.parents[1]

# What a wheel holds of the checkout, besides the package. pyproject.toml has the same list.
PATHS = (
    "Snakefile",
    "dvc.yaml",
    "params.yaml",
    "cmake",
    "examples",
    "profiles",
    "workflow/rules",
    "workflow/envs",
)
