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
from dataclasses import dataclass
from pathlib import Path

from krepro.common import Json
from krepro.common.cache import LAYOUT, Cache
from krepro.common.confinement import confine
from krepro.common.digests import covered_parts
from krepro.common.linux import die_with
from krepro.common.orders import Group, Job
from krepro.common.tree import Tree
from krepro.worker.actions import Action, Context, load_action
from krepro.worker.adapters import Compiler
from krepro.worker.home import Home
from krepro.worker.imports import Importer
from krepro.worker.isolation import isolated, limit_memory
from krepro.worker.observation.area import Area
from krepro.worker.observation.observer import Observer
from krepro.worker.observation.python312 import align_glob
from krepro.worker.observation.seen import Seen
from krepro.worker.tools import Tools


@dataclass(frozen=True)
class _Server:
    job: Job
    compiler: Compiler
    tools: Tools
    action: Action
    answer: Callable[[Json], None]


def serve() -> None:
    die_with(int(sys.argv[1]))
    job: Job = json.load(sys.stdin)
    answers = open(os.dup(1), "w", encoding="utf-8")  # noqa: SIM115 - lives as long as the process
    os.dup2(2, 1)

    def answer(result: Json) -> None:
        answers.write(json.dumps(result) + "\n")
        answers.flush()

    gc.disable()  # importing makes no garbage worth the collector's passes
    align_glob()
    tools = Tools(Path(job["scratch"]))
    compiler = importlib.import_module(f"krepro.worker.adapters.{job['adapter']}").Adapter(tools)
    if job["action"] != "vet":
        compiler.warm_up()
    server = _Server(job, compiler, tools, load_action(job["action"], tools), answer)
    gc.freeze()  # or each fork's first collection copies every page that holds an object
    for group in job["groups"]:
        log = group["tasks"][0]["log"]
        observer = Observer(_area_of(job, group))
        work = functools.partial(_serve_group, server, group, observer)
        outcome = isolated(work, log, seconds=None, meanwhile=observer.serve_until)
        if "error" in outcome:
            for task in group["tasks"]:
                answer({**outcome, "id": task["id"], "log": log})
    os._exit(0)


def _serve_group(server: _Server, group: Group, observer: Observer) -> Json:
    job = server.job
    limit_memory(group["megabytes"])
    home = Home(server.tools.private_folder() / "home")
    os.environ.update(group["settings"].get("environment", {}))
    if job["writable"] is not None:
        confine([job["scratch"], *job["writable"]])
    watch = observer.attach(_folders(group, "include_path"), is_wanted=job["is_observed"])
    importer = Importer(_folders(group, "import_path"), watch)
    importer.start()
    signal.alarm(group["seconds"])
    server.compiler.use_recipe(group["recipe_version"])
    server.compiler.prepare(group, importer)
    signal.alarm(0)
    imported = Seen().then(watch.take())
    home.remember()
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()

    cache = Cache(job["cache"])
    context = Context(server.compiler, group, importer, watch, imported, home, server.tools, cache)
    for task in group["tasks"]:
        started = time.monotonic()
        result = server.action(context, task)
        home.restore()
        if "seen" not in result:
            watch.take()  # what a failed object looked at is not the next one's
        server.answer({**result, "id": task["id"], "seconds": time.monotonic() - started})
    return {}


def _area_of(job: Job, group: Group) -> Area:
    reach = [group["repository"], *_folders(group, "import_path"), *_folders(group, "include_path")]
    source = os.path.normpath(f"{group['folder']}/{group['settings']['source']}")
    reach.append(os.path.dirname(source))
    pinned = [job["scratch"], *([f"{job['cache']}/{LAYOUT}"] if job["cache"] else [])]
    pinned += [part for path in group["pins"].values() for part in covered_parts(path)]
    return Area(Tree(job["root"], group["outputs"]), reach, pinned, group["pins"].values())


def _folders(group: Group, key: str) -> list[str]:
    """The op's own folder, and those that a setting adds."""
    entries = [".", *group["settings"].get(key, [])]
    return [os.path.normpath(f"{group['folder']}/{entry}") for entry in entries]
