"""Read each order from a file, and answer its questions through a pipe."""

import functools
import gc
import importlib
import os
import pickle
import signal
import sys
from pathlib import Path
from typing import Any

from krepro.common.answers import Done, Failed, Reply, encode
from krepro.common.cache import LAYOUT, Cache
from krepro.common.confinement import confine
from krepro.common.digests import covered_parts
from krepro.common.linux import die_with, prefer_huge_pages
from krepro.common.orders import END_OF_AN_ORDER, Group, Order
from krepro.common.tree import Tree
from krepro.worker.actions import Action, Context
from krepro.worker.adapters import Adapter
from krepro.worker.home import Home
from krepro.worker.imports import Importer
from krepro.worker.isolation import isolated, limit_memory, stay_in_the_foreground
from krepro.worker.observation.area import Area
from krepro.worker.observation.observer import Observer
from krepro.worker.observation.python312 import align_glob
from krepro.worker.observation.seen import Seen
from krepro.worker.terminal import Terminal
from krepro.worker.tools import Tools


def serve() -> None:
    """A byte from the first pipe says that an order lies in the file."""
    parent, signals, replies = map(int, sys.argv[1:])
    die_with(parent)
    os.set_inheritable(signals, False)
    gc.disable()  # importing makes no garbage worth the collector's passes
    file = Path(os.environ["HOME"], "order")
    server = None
    while os.read(signals, 1):
        order: Order = pickle.loads(file.read_bytes())
        server = server or _Server(order, replies)
        server.serve(order)
    os._exit(0)


class _Server:
    def __init__(self, order: Order, replies: int) -> None:
        """Later orders differ from the first only in their action, their cache and their groups."""
        if order.is_in_the_foreground:
            stay_in_the_foreground(Terminal(debugs_errors=order.debugs_errors))
        align_glob()
        self._replies = open(replies, "wb")  # noqa: SIM115 - lives as long as the process
        os.set_inheritable(replies, False)
        self._tools = Tools(Path(order.scratch), order.engine.spare_zig)
        self._adapter: Adapter = _load(order.adapter)(self._tools)
        self._is_warm = False

    def serve(self, order: Order) -> None:
        self._order = order
        action_class: type[Action] = _load(order.action)
        if action_class.generates_code and not self._is_warm:
            self._is_warm = True
            self._adapter.warm_up()
            prefer_huge_pages()
        self._action = action_class(self._tools, order)
        gc.freeze()  # or each fork's first collection copies every page that holds an object
        for group in order.groups:
            self._serve_group(group)
        self._replies.write(END_OF_AN_ORDER)
        self._replies.flush()

    def _serve_group(self, group: Group) -> None:
        first = group.questions[0]
        observer = Observer(_area_of(self._order, group))
        work = functools.partial(self._answer_all, group, observer)
        outcome = isolated(work, first.log, seconds=None, meanwhile=observer.serve_until)
        if isinstance(outcome, Failed):
            for question in group.questions:
                self._send(Reply(question.number, outcome, log_number=first.number))

    def _answer_all(self, group: Group, observer: Observer) -> Done:
        """Runs in the group's own process."""
        context = self._prepare(group, observer)
        gc.freeze()
        gc.set_threshold(100_000)
        gc.enable()
        for question in group.questions:
            answer = self._action.answer(context, question)
            context.home.restore()
            context.watch.take()  # what a failed object looked at is not the next one's
            self._send(Reply(question.number, answer, log_number=question.number))
        return Done()

    def _prepare(self, group: Group, observer: Observer) -> Context:
        """Limit and observe this process, then import the kernel source."""
        order = self._order
        if self._action.has_limited_memory:
            limit_memory(group.limits.memory_mb)
        home = Home(self._tools.private_folder() / "home")
        os.environ.update(group.settings.get("environment", {}))
        if order.is_confined:
            confine([order.scratch, order.root])
        watch = observer.attach(_folders(group, "include_path"), is_wanted=order.is_observed)
        importer = Importer(_folders(group, "import_path"), watch)
        importer.start()

        signal.alarm(0 if order.is_in_the_foreground else group.limits.seconds)
        self._adapter.use_recipe(group.recipe_version)
        self._adapter.prepare(group, importer)
        signal.alarm(0)
        imported = Seen().then(watch.take())
        home.remember()
        return Context(self._adapter, group, importer, watch, imported, home, Cache(order.cache))

    def _send(self, reply: Reply) -> None:
        self._replies.write(encode(reply) + b"\n")
        self._replies.flush()


def _load(name: str) -> Any:
    module, _, member = name.partition(":")
    return getattr(importlib.import_module(module), member)


def _area_of(order: Order, group: Group) -> Area:
    source = os.path.normpath(f"{group.op_folder}/{group.settings.get('source', 'none')}")
    reach = [
        group.repository,
        *_folders(group, "import_path"),
        *_folders(group, "include_path"),
        os.path.dirname(source),
    ]
    fixed = [order.scratch]
    if order.cache:
        fixed.append(f"{order.cache}/{LAYOUT}")
    for library in group.libraries.values():
        fixed += covered_parts(library)
    return Area(Tree(order.root, group.outputs), reach, fixed, group.libraries.values())


def _folders(group: Group, key: str) -> list[str]:
    """The op's own folder, and those that a setting adds."""
    entries = [".", *group.settings.get(key, [])]
    return [os.path.normpath(f"{group.op_folder}/{entry}") for entry in entries]
