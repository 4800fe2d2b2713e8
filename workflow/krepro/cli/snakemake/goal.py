"""Translate Snakemake's targets and force flags into the goal of a regeneration."""

import os
from collections.abc import Iterable
from pathlib import Path

from krepro.cli.snakemake import config
from krepro.cli.snakemake.internals import Workflow
from krepro.formats.amdgpu import TARGETS
from krepro.model.folder import POINTER_SUFFIX, Folder
from krepro.model.workspace import Workspace
from krepro.regen.plan import Goal

_POINTER_RULE = "regen_folder"
_COMPILING_RULES = {"regen", "validate", "compile"}  # forcing one of these compiles everything


def read_goal(workflow: Workflow) -> Goal:
    """Return what the command line asks of a regeneration."""
    targets = workflow.targets()
    named = _folders_of_pointers(workflow, targets.files)
    forced = _folders_of_pointers(workflow, targets.forced_files)
    forces_everything = bool(targets.forced_rules & _COMPILING_RULES)
    if _POINTER_RULE in targets.forced_rules:
        forced = named
        if not named:  # the pointers are inputs of other rules, and are not known yet
            forces_everything = True
    other_files = [file for file in targets.files if _folder_of_pointer(file) not in named]
    return Goal(
        filters=config.read_filters(workflow),
        named=named,
        selects_only_named=not (targets.rules or other_files),
        is_all_fresh=config.read_fresh(workflow) or forces_everything,
        fresh=forced,
        keeps_going=workflow.keeps_going,
    )


def folder_at(path: str) -> Folder:
    """Return the folder at a path, which may be absolute or lead through a link."""
    as_written = Folder.beside(os.path.relpath(path), "")
    op_paths = list(Workspace(Path.cwd()).op_folders())
    if as_written.op_path not in op_paths:
        real_path = os.path.realpath(os.path.dirname(path))
        for op_path in op_paths:
            if os.path.realpath(op_path) == real_path:
                return Folder(op_path, as_written.target)
    return as_written


def _folders_of_pointers(workflow: Workflow, files: Iterable[str]) -> frozenset[Folder]:
    """Return the folders whose pointers are among these files, unless a user's rule makes them."""
    folders = set()
    for file in files:
        folder = _folder_of_pointer(file)
        if folder and workflow.rules_that_produce(file) <= {_POINTER_RULE}:
            folders.add(folder)
    return frozenset(folders)


def _folder_of_pointer(file: str) -> Folder | None:
    if not file.endswith(POINTER_SUFFIX):
        return None
    folder = folder_at(file.removesuffix(POINTER_SUFFIX))
    return folder if folder.target in TARGETS else None
