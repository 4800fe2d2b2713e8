"""Say how to get past an import that failed: skip an `__init__.py`, or provide a missing package."""

import importlib.util
import os
import posixpath
import shlex
import traceback
from types import FrameType
from typing import NamedTuple

from krepro.common.requests import RequestGroup
from krepro.worker import imports


class _Import(NamedTuple):
    """An import that was under way when an error was raised."""

    module: str  # the absolute name
    members: tuple[str, ...]  # the names after `from module import`


def find_remedy(group: RequestGroup, error: BaseException) -> str | None:
    """Return what to do about an error that an import raised, or None for any other error."""
    remedies = []
    # An op with no Python source has no `skip_init`, although its reference can import.
    is_python_op = str(group.settings.get("source")).endswith(".py")
    if is_python_op and (package := _package_to_skip(error)):
        remedies.append(_skip_init_remedy(group, package))
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        remedies.append(_missing_package_remedy(group, error.name, is_python_op))
    return "; otherwise ".join(remedies) or None


def _skip_init_remedy(group: RequestGroup, package: str) -> str:
    listed = group.settings.get("skip_init", [])
    packages = [name for name in listed if not package.startswith(f"{name}.")] + [package]
    return (
        f"if the kernels need nothing from the __init__.py files on the way to {package}, "
        f"set `skip_init: [{', '.join(packages)}]` in {os.path.relpath(group.op_folder)}/op.yaml"
    )


def _missing_package_remedy(group: RequestGroup, name: str, is_python_op: bool) -> str:
    in_file = f"{posixpath.splitext(group.requirements)[0]}.in"
    install = "krepro toolchain lock && krepro toolchain install"
    if name == "torch":
        return f"add torch to the toolchain: `printf '\\ntorch\\n' >> {shlex.quote(in_file)} && {install}`"
    # No command is given, since a package of this name on an index may be a stranger's.
    add_package = f"add the package that provides {name} to {in_file}, and run `{install}`"
    if not is_python_op:
        return add_package
    return f"add the folder that holds {name} to `import_path` in op.yaml, or {add_package}"


def _package_to_skip(error: BaseException) -> str | None:
    """Return the package to name under `skip_init`, if the error came from an `__init__.py`.

    That is the package of the module that was wanted, so one setting skips every file on the way.
    """
    wanted = None
    for frame, _ in traceback.walk_tb(error.__traceback__):
        wanted = _import_in(frame) or wanted
        file = frame.f_code.co_filename
        runs_init = frame.f_code.co_name == "<module>" and file.endswith("/__init__.py")
        if not (wanted and runs_init and imports.is_op_source(file)):
            continue
        package: str = frame.f_globals["__name__"]
        if wanted.module.startswith(f"{package}."):
            return wanted.module.rpartition(".")[0]
        folder = os.path.dirname(file)
        if wanted.members and all(_has_module(folder, name) for name in wanted.members):
            return package
    return None


def _import_in(frame: FrameType) -> _Import | None:
    """Return the import that a frame of one of the importer's hooks is doing."""
    if frame.f_code.co_filename != imports.__file__:
        return None
    variables = frame.f_locals
    if frame.f_code.co_name == "recording_import":
        name = "." * variables["level"] + variables["name"]
        package = (variables["globals"] or {}).get("__package__")
    elif frame.f_code.co_name == "recording_import_module":
        name, package = variables["name"], variables["package"]
    else:
        return None
    try:
        module = importlib.util.resolve_name(name, package)
    except ImportError:  # A relative import outside a package.
        return None
    return _Import(module, tuple(variables.get("fromlist") or ()))


def _has_module(folder: str, name: str) -> bool:
    return os.path.isfile(f"{folder}/{name}.py") or os.path.isdir(f"{folder}/{name}")
