"""Read one job from standard input, and answer each of its tasks on standard output."""

import functools
import gc
import importlib
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

from krepro.worker.actions import Action, Context, load_action
from krepro.worker.adapters import Compiler
from krepro.worker.cache import Cache
from krepro.worker.inputs import InputRecorder
from krepro.worker.isolation import die_with, isolated, limit_memory
from krepro.worker.protocol import Group, Job, Json
from krepro.worker.tools import Tools


def serve() -> None:
    die_with(int(sys.argv[1]))
    job: Job = json.load(sys.stdin)
    answers = open(os.dup(1), "w", encoding="utf-8")  # noqa: SIM115 - lives as long as the process
    os.dup2(2, 1)

    def answer(result: Json) -> None:
        answers.write(json.dumps(result) + "\n")
        answers.flush()

    gc.disable()  # importing makes no garbage worth the collector's passes
    tools = Tools(Path(job["scratch"]))
    compiler = importlib.import_module(f"krepro.worker.adapters.{job['adapter']}").Adapter(tools)
    if job["action"] != "vet":
        compiler.warm_up()
    action = load_action(job["action"], tools)
    gc.freeze()  # or each fork's first collection copies every page that holds an object
    for group in job["groups"]:
        log = group["tasks"][0]["log"]
        work = functools.partial(_serve_group, job, group, compiler, tools, action, answer)
        outcome = isolated(work, log, seconds=None)
        if "error" in outcome:
            for task in group["tasks"]:
                answer({**outcome, "id": task["id"], "log": log})
    os._exit(0)


def _serve_group(
    job: Job,
    group: Group,
    compiler: Compiler,
    tools: Tools,
    action: Action,
    answer: Callable[[Json], None],
) -> Json:
    settings, folder = group["settings"], group["folder"]
    limit_memory(group["megabytes"])
    os.environ.update(settings.get("environment", {}))
    search = [".", *settings.get("import_path", [])]
    inputs = InputRecorder(
        job["root"],
        [os.path.normpath(f"{folder}/{entry}") for entry in search],
        untracked=[job["scratch"], *filter(None, [job["cache"]]), *group["pins"].values()],
    )
    inputs.start()
    signal.alarm(group["seconds"])
    compiler.prepare(group, inputs)
    signal.alarm(0)
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()

    context = Context(compiler, group, inputs, tools, Cache(job["cache"]))
    for task in group["tasks"]:
        started = time.monotonic()
        result = action(context, task)
        answer({**result, "id": task["id"], "seconds": time.monotonic() - started})
    return {}
