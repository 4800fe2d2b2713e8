"""Locates the files that ship beside the Python code: the rules, the CMake module and templates."""

from pathlib import Path

PACKAGE = Path(__file__).parent
# A wheel holds the files under `_bundled/`, at the same relative paths as a checkout does.
ROOT = PACKAGE / "_bundled" if (PACKAGE / "_bundled").is_dir() else PACKAGE.parents[1]

# These are the bundled paths. Keep the list in step with `force-include` in pyproject.toml.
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
