"""What a worker can do with a task: vet its row, compile it, or check its numbers."""

import base64
import hashlib
import importlib
import signal
from collections.abc import Callable
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.cache import Cache, code_key
from krepro.common.digests import digest_of
from krepro.common.inputs import without_implied
from krepro.common.orders import Group, Task
from krepro.worker.adapters import Compiler, Traced
from krepro.worker.errors import RefusedError
from krepro.worker.home import Home
from krepro.worker.imports import Importer
from krepro.worker.isolation import generate_checked, isolated
from krepro.worker.observation.seen import Seen
from krepro.worker.observation.watch import Watch
from krepro.worker.tools import Tools


@dataclass(frozen=True)
class Context:
    compiler: Compiler
    group: Group
    importer: Importer
    watch: Watch
    imported: Seen  # by importing the source, which counts for every object
    home: Home
    tools: Tools
    cache: Cache


Action = Callable[[Context, Task], Json]


def load_action(name: str, tools: Tools) -> Action:
    if name == "numerics":
        action: Action = importlib.import_module("krepro.numerics.driver").action(tools)
        return action
    return {"vet": vet, "compile": compile_object}[name]


def ir_key(group: Group, traced: Traced) -> str:
    return digest_of([group["identity"], group["target"], traced.key])


def vet(context: Context, task: Task) -> Json:
    """Only the spec class and the predicate run, and no object comes of it: no fork is needed."""
    signal.alarm(context.group["seconds"])
    try:
        context.compiler.accept(task["row"])
    except Exception as error:
        cause = error if isinstance(error, RefusedError) else f"{type(error).__name__}: {error}"
        return {"error": str(cause), "refused": True}
    finally:
        signal.alarm(0)
    return {}


def compile_object(context: Context, task: Task) -> Json:
    return isolated(lambda: _compile(context, task), task["log"], context.group["seconds"])


def _compile(context: Context, task: Task) -> Json:
    accepted = context.compiler.accept(task["row"])
    traced = context.compiler.trace(accepted.spec)
    seen = context.imported.then(context.watch.take())
    key = ir_key(context.group, traced)
    result: Json = {"row": accepted.row, "fields": accepted.fields, "symbol": traced.symbol}
    # Code generation may read what the source wrote, and then the IR does not tell the whole.
    is_all_in_the_ir = not (seen.has_left_files or context.home.holds_files())
    if is_all_in_the_ir and key == task["stored"].get("ir_sha256"):
        return {**result, "ir_sha256": key, **seen.summary()}
    code = context.cache.get("code", code_key(key)) if is_all_in_the_ir else None
    if code is None:
        code = generate_checked(traced.generate)
        generating = context.watch.take()
        seen = seen.then(generating)
        key = _key_with(key, generating) if is_all_in_the_ir else hashlib.sha256(code).hexdigest()
        if generating.gap is None:
            context.cache.put("code", code_key(key), code)
        result["compiled"] = True
    return {**result, "code": base64.b64encode(code).decode(), "ir_sha256": key, **seen.summary()}


def _key_with(key: str, generating: Seen) -> str:
    """If code generation looks at the workspace, the IR alone must never find its result again."""
    inputs = sorted(without_implied(generating.inputs))
    return digest_of([key, inputs]) if inputs else key
