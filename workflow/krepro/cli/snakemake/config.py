"""Read and validate krepro's keys in Snakemake's config, such as `ops` and `fresh`."""

import re
import sys
from typing import NamedTuple

from krepro.cli.snakemake.internals import Workflow
from krepro.errors import KreproError
from krepro.model.filters import Filters
from krepro.model.spelling import closest, split_names

_KEYS = ("ops", "targets", "names", "fresh")
_KEYS_OF_AUDIT = ("rebuild", "seed", "repeat")  # in any other run, these are the user's
_FLAGS_WITH_NO_KEY = ("arch", "producer", "without")  # they select for `krepro`, so people try them


class Rebuilds(NamedTuple):
    """What `snakemake audit` rebuilds, as the flags of `krepro audit` would give it."""

    sample_size: int | None  # None is every object
    seed: int
    rounds: int


def read_filters(workflow: Workflow) -> Filters:
    """Return the filters that `ops`, `targets` and `names` give."""
    return Filters(_names(workflow, "ops"), _names(workflow, "targets"), _names(workflow, "names"))


def read_fresh(workflow: Workflow) -> bool:
    """Return whether `fresh` asks to compile everything again."""
    fresh = str(workflow.config.get("fresh", False)).lower()
    if fresh not in ("true", "false", "1", "0"):
        raise KreproError(f"--config: fresh must be true or false, not {fresh!r}")
    return fresh in ("true", "1")


def read_rebuilds(workflow: Workflow) -> Rebuilds:
    """Return the rebuilds that `rebuild`, `seed` and `repeat` ask for. By default all are rebuilt."""

    def read(key: str, default: str, pattern: str, meaning: str) -> str:
        value = workflow.config.get(key)
        is_unset = value is None and key not in workflow.keys_on_the_command_line()
        text = default if is_unset else str(value)
        if not re.fullmatch(pattern, text):
            raise KreproError(f"--config: {key} must be {meaning}, not {text!r}")
        return text

    size = read("rebuild", "all", "all|[1-9][0-9]*", "all or a number above zero")
    seed = read("seed", "0", "-?[0-9]+", "a whole number")
    rounds = read("repeat", "1", "[1-9][0-9]*", "a number above zero")
    return Rebuilds(None if size == "all" else int(size), int(seed), int(rounds))


def validate_keys(workflow: Workflow) -> list[str]:
    """Refuse a misspelt key of `--config`, and return a warning for any other key that is unused.

    A misspelt filter would otherwise regenerate the whole workspace.
    """
    _refuse_a_second_config_flag()
    declared = workflow.keys_in_configfiles()
    is_audit = "audit" in workflow.targets().rules and workflow.is_krepros_rule("audit")
    keys = _KEYS + _KEYS_OF_AUDIT if is_audit else _KEYS
    warnings = []
    for key in sorted((workflow.keys_on_the_command_line() | declared) - set(keys)):
        if _is_read_by_a_snakefile(workflow, key):
            continue
        meant = closest(key, keys)
        if key in declared:
            if meant:
                warnings.append(f"config: no rule reads the key {key!r}; did you mean {meant!r}?")
        elif key in _KEYS_OF_AUDIT:
            warnings.append(f"--config: krepro reads the key {key!r} only for `snakemake audit`")
        elif key in _FLAGS_WITH_NO_KEY:
            raise KreproError(f"--config: has no key {key!r}; select with ops= and targets=")
        elif meant:
            raise KreproError(
                f"--config: unknown key {key!r}; did you mean {meant!r}? "
                "If it is a key of your own, give it a default in your configfile"
            )
        else:
            warnings.append(f"--config: krepro has no key {key!r}, only {', '.join(keys)}")
    return warnings


def refuse_names(workflow: Workflow, participle: str) -> None:
    """Raise an error if `names` is given, for a rule that works on whole folders."""
    if _names(workflow, "names"):
        raise KreproError(f"--config: a folder is {participle} whole; drop names=")


def _refuse_a_second_config_flag() -> None:
    """Refuse a repeated `--config`, since Snakemake would silently drop all but the last."""
    flags = [
        word for word in sys.argv if word in ("--config", "-C") or word.startswith("--config=")
    ]
    if len(flags) > 1:
        raise KreproError(
            "--config is given twice; put all keys after one: --config ops=A targets=X"
        )


def _is_read_by_a_snakefile(workflow: Workflow, key: str) -> bool:
    """Return whether any Snakefile looks a key up, outside its comments."""
    word = re.escape(key)
    lookup = rf"""config\s*(\[|\.\w+\()\s*["']?{word}\b"""
    membership = rf"""["']{word}["']\s+(not\s+)?in\s+config"""
    pattern = re.compile(rf"(?m)^[^#\n]*({lookup}|{membership})")
    return any(pattern.search(text) for text in workflow.snakefile_texts())


def _names(workflow: Workflow, key: str) -> tuple[str, ...]:
    """Return the names under a key, which may be a list or text with commas."""
    value = workflow.config.get(key)
    items = value if isinstance(value, list) else [value]
    names = split_names(*(str(item) for item in items if item is not None))
    # In a configfile, an empty value is the way to declare a key that has no default.
    if not names and key in workflow.keys_on_the_command_line():
        raise KreproError(f"--config: {key}= is empty; give it a value, or leave it out")
    return tuple(names)
