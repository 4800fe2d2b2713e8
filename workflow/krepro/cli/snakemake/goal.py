"""Read what Snakemake's command line asks of a regeneration: its config, targets and force flags."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from krepro.errors import KreproError
from krepro.formats.amdgpu import TARGETS
from krepro.model.filters import Filters
from krepro.model.folder import POINTER_SUFFIX, Folder
from krepro.model.spelling import closest, split_names
from krepro.model.workspace import Workspace
from krepro.regen.plan import Goal

_KEYS = ("ops", "targets", "names", "fresh")
_ONLY_FLAGS = ("arch", "producer", "without")  # they select for `krepro`, so people try them here
_POINTER_RULE = "regen_folder"
_COMPILING_RULES = {"regen", "validate", "compile"}  # to force one is to ask for a compile


def goal_of(workflow: Any) -> Goal:
    """Call it once Snakemake has begun to build its graph of jobs."""
    graph = workflow.dag
    named = _folders_named(workflow, graph.targetfiles)
    forced_rules = {rule.name for rule in graph.forcerules}
    forced_folders = _folders_named(workflow, graph.forcefiles)
    if _POINTER_RULE in forced_rules:
        forced_folders = named
        if not named:  # the pointers are inputs of rules, and are not known yet
            forced_rules.add("compile")
    other_files = [file for file in graph.targetfiles if _folder_of(file) not in named]
    return Goal(
        filters=filters_of(workflow),
        named=named,
        is_only_the_named=not (graph.targetrules or other_files),
        is_all_fresh=_is_fresh(workflow) or bool(forced_rules & _COMPILING_RULES),
        fresh=forced_folders,
        keeps_going=bool(workflow.execution_settings and workflow.execution_settings.keep_going),
    )


def filters_of(workflow: Any) -> Filters:
    return Filters(_names(workflow, "ops"), _names(workflow, "targets"), _names(workflow, "names"))


def check_config(workflow: Any) -> Iterator[str]:
    """Refuse a misspelt key of `--config`, which would regenerate too much. Gives warnings."""
    from snakemake.common.configfile import load_configfile

    _refuse_a_second_config()
    declared = {key for file in workflow.configfiles for key in load_configfile(file)}
    given = workflow.config_settings.config.keys()
    for key in sorted((given | declared) - set(_KEYS), key=str):
        if _is_read(workflow, str(key)):
            continue
        meant = closest(str(key), _KEYS)
        if key in declared:
            if meant:
                yield f"config: no rule reads the key {key!r}; did you mean {meant!r}?"
        elif key in _ONLY_FLAGS:
            raise KreproError(f"--config: has no key {key!r}; select with ops= and targets=")
        elif meant:
            raise KreproError(
                f"--config: unknown key {key!r}; did you mean {meant!r}? "
                "If it is a key of your own, give it a default in your configfile"
            )
        else:
            yield f"--config: krepro has no key {key!r}, only {', '.join(_KEYS)}"


def refuse_names(workflow: Any) -> None:
    if _names(workflow, "names"):
        raise KreproError("--config: a folder is published whole; drop names=")


def _refuse_a_second_config() -> None:
    """Snakemake keeps only the last, which would drop a selection in silence."""
    if sum(word in ("--config", "-C") or word.startswith("--config=") for word in sys.argv) > 1:
        raise KreproError(
            "--config is given twice; put all keys after one: --config ops=A targets=X"
        )


def _is_read(workflow: Any, key: str) -> bool:
    """Whether a Snakefile looks it up, outside its comments."""
    word = re.escape(key)
    lookup = rf"""config\s*(\[|\.\w+\()\s*["']?{word}\b"""
    membership = rf"""["']{word}["']\s+(not\s+)?in\s+config"""
    for snakefile in workflow.included:
        with workflow.sourcecache.open(snakefile) as file:
            if re.search(rf"(?m)^[^#\n]*({lookup}|{membership})", file.read()):
                return True
    return False


def _names(workflow: Any, key: str) -> tuple[str, ...]:
    if key not in workflow.config:
        return ()
    value = workflow.config[key]
    items = value if isinstance(value, list) else [value]
    names = split_names(*(str(item) for item in items if item is not None))
    # In a configfile, an empty value is how a key is declared without a default.
    if not names and key in workflow.config_settings.config:
        raise KreproError(f"--config: {key}= is empty; give it a value, or leave it out")
    return tuple(names)


def _is_fresh(workflow: Any) -> bool:
    fresh = str(workflow.config.get("fresh", False)).lower()
    if fresh not in ("true", "false", "1", "0"):
        raise KreproError(f"--config: fresh must be true or false, not {fresh!r}")
    return fresh in ("true", "1")


def _folders_named(workflow: Any, files: Iterable[str]) -> frozenset[Folder]:
    """Those whose pointers are among these files, unless a rule of the user's makes one."""
    folders = set()
    other_rules = [rule for rule in workflow.rules if rule.name != _POINTER_RULE]
    for file in files:
        folder = _folder_of(file)
        if folder and not any(rule.is_producer(file) for rule in other_rules):
            folders.add(folder)
    return frozenset(folders)


def _folder_of(file: str) -> Folder | None:
    if not file.endswith(POINTER_SUFFIX):
        return None
    folder = folder_at(file.removesuffix(POINTER_SUFFIX))
    return folder if folder.target in TARGETS else None


def folder_at(path: str) -> Folder:
    """However a user has spelt its path."""
    spelt = Folder.beside(os.path.relpath(path), "")
    op_folders = list(Workspace(Path.cwd()).op_folders())
    if spelt.op_path not in op_folders:
        real = os.path.realpath(os.path.dirname(path))
        for op_path in op_folders:
            if os.path.realpath(op_path) == real:
                return Folder(op_path, spelt.target)
    return spelt
