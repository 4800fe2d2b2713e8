"""What a worker can do with a task: vet its row, compile it, or check its numbers."""

import base64
import importlib
import signal
from collections.abc import Callable
from dataclasses import dataclass

from krepro.worker.adapters import Compiler, Traced
from krepro.worker.cache import Cache
from krepro.worker.inputs import InputRecorder
from krepro.worker.isolation import generate_checked, isolated
from krepro.worker.protocol import Group, Json, RefusedError, Task, digest_of
from krepro.worker.tools import Tools


@dataclass(frozen=True)
class Context:
    compiler: Compiler
    group: Group
    inputs: InputRecorder
    tools: Tools
    cache: Cache


Action = Callable[[Context, Task], Json]


def load_action(name: str, tools: Tools) -> Action:
    if name == "numerics":
        action: Action = importlib.import_module("krepro.numerics.run").action(tools)
        return action
    return {"vet": vet, "compile": compile_object}[name]


def ir_key(group: Group, traced: Traced) -> str:
    return digest_of([group["identity"], group["target"], traced.key])


def vet(context: Context, task: Task) -> Json:
    """Only the spec class and the predicate run, and no object comes of it: no fork is needed."""
    signal.alarm(context.group["seconds"])
    try:
        context.compiler.accept(task["spec"])
    except Exception as error:
        cause = error if isinstance(error, RefusedError) else f"{type(error).__name__}: {error}"
        return {"error": str(cause), "refused": True}
    finally:
        signal.alarm(0)
    return {}


def compile_object(context: Context, task: Task) -> Json:
    return isolated(lambda: _compile(context, task), task["log"], context.group["seconds"])


def _compile(context: Context, task: Task) -> Json:
    spec, fields = context.compiler.accept(task["spec"])
    traced = context.compiler.trace(spec)
    key = ir_key(context.group, traced)
    result: Json = {"fields": fields, "symbol": traced.symbol, "ir_sha256": key}
    if key != task["stored"].get("ir_sha256"):
        code = context.cache.get("code", key)
        if code is None:
            code = generate_checked(traced.generate)
            context.cache.put("code", key, code)
            result["compiled"] = True
        result["code"] = base64.b64encode(code).decode()
    return {**result, "inputs": context.inputs.finish(), "warnings": context.inputs.warnings()}
