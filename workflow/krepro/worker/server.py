"""Read each order from a file, and answer its questions through a pipe."""

import functools
import gc
import importlib
import os
import pickle
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from krepro.common.answers import Failed, Reply, encode
from krepro.common.confinement import confine_a_compile
from krepro.common.digests import digest_of
from krepro.common.input_tree import Tree
from krepro.common.libraries import files_of_library
from krepro.common.linux import die_with, prefer_huge_pages
from krepro.common.orders import END_OF_AN_ORDER, Group, Order, Question
from krepro.common.quirks import Quirk
from krepro.worker.actions import Action, Context
from krepro.worker.adapters import Adapter
from krepro.worker.errors import BuildError
from krepro.worker.home import Home
from krepro.worker.imports import Importer, is_a_source
from krepro.worker.isolation import cause_of, isolated, limit_memory, stay_in_the_foreground
from krepro.worker.observation.account import explained
from krepro.worker.observation.area import Area
from krepro.worker.observation.hooks import Hooks
from krepro.worker.observation.observer import Observer
from krepro.worker.observation.python312 import align_glob
from krepro.worker.observation.seen import Seen
from krepro.worker.observation.watch import Watch
from krepro.worker.sharing import SharedState, has_children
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
        """Later orders differ from the first only in their action and their groups."""
        if order.is_in_the_foreground:
            stay_in_the_foreground(Terminal(debugs_errors=order.debugs_errors))
        align_glob()
        self._replies = open(replies, "wb")  # noqa: SIM115 - lives as long as the process
        os.set_inheritable(replies, False)
        self._tools = Tools(Path(order.scratch), order.engine.spare_zig)
        self._adapter = _adapter_for(order, self._tools)
        self._files_of_library = functools.cache(files_of_library)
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
        """Start a process for the group, and another whenever that one is unfit for more."""
        questions = group.questions
        while questions:
            observer = Observer(
                self._area_of(group),
                group.unhashed_packages,
                hides_the_host=Quirk.SAW_THE_HOST not in group.quirks,
            )
            work = functools.partial(self._answer_some, group, questions, observer)
            outcome = isolated(work, questions[0].log, seconds=None, meanwhile=observer.serve_until)
            if isinstance(outcome, Failed):
                for question in questions:
                    self._send(Reply(question.number, outcome, log_number=questions[0].number))
                return
            questions = questions[outcome:]

    def _answer_some(self, group: Group, questions: Sequence[Question], observer: Observer) -> int:
        """Return how many questions were answered. Runs in the group's own process."""
        if self._action.has_limited_memory:
            limit_memory(group.limits.memory_mb)
        if self._order.sandbox:
            confine_a_compile(self._order.sandbox)
        home = Home(self._tools.private_folder() / "home")
        _set_environment(group)
        watch = observer.attach(_folders(group, "include_path"), is_wanted=self._order.is_observed)
        shared = SharedState()
        hooks = None
        if self._order.is_observed and Quirk.SAW_THE_HOST not in group.quirks:
            hooks = Hooks(is_a_source)
            hooks.begin_the_import(_seed_of(group))
        context = self._import_the_source(group, watch, home)
        shares_state = shared.was_added() or home.holds_files() or context.imported.has_left_files
        gc.freeze()
        gc.set_threshold(100_000)
        gc.enable()

        for count, question in enumerate(questions, start=1):
            if hooks:
                hooks.begin_an_object(_seed_of(group, question.row.values))
            answer = self._action.answer(context, question)
            home.restore()
            last_stretch = watch.take()  # what a failed object looked at is not the next one's
            if isinstance(answer, Failed):
                answer = replace(answer, cause=explained(answer.cause, last_stretch))
            self._send(Reply(question.number, answer, log_number=question.number))
            if self._action.runs_builders and (shares_state or has_children()):
                return count
        return len(questions)

    def _import_the_source(self, group: Group, watch: Watch, home: Home) -> Context:
        importer = Importer(_folders(group, "import_path"), watch)
        importer.start()
        signal.alarm(0 if self._order.is_in_the_foreground else group.limits.seconds)
        try:
            self._adapter.use_recipe(group.recipe_version)
            self._adapter.prepare(group, importer)
        except Exception as error:
            cause = explained(cause_of(error), watch.take())
            if cause == cause_of(error):
                raise
            raise BuildError(cause) from error
        signal.alarm(0)
        imported = Seen().then(watch.take())
        home.remember()
        return Context(self._adapter, group, importer, watch, imported, home)

    def _area_of(self, group: Group) -> Area:
        source = os.path.normpath(f"{group.op_folder}/{group.settings.get('source', 'none')}")
        return Area(
            Tree(self._order.root, group.outputs),
            reach=[
                group.repository,
                *_folders(group, "import_path"),
                *_folders(group, "include_path"),
                os.path.dirname(source),
            ],
            scratch=self._order.scratch,
            libraries={path: self._files_of_library(path) for path in group.libraries.values()},
            unpinned_packages=group.unpinned_packages,
        )

    def _send(self, reply: Reply) -> None:
        self._replies.write(encode(reply) + b"\n")
        self._replies.flush()


def _load(name: str) -> Any:
    module, _, member = name.partition(":")
    return getattr(importlib.import_module(module), member)


def _adapter_for(order: Order, tools: Tools) -> Adapter:
    """Import the compiler, which reads some variables only then. No warm-up must see those."""
    os.environ.update(order.environment)
    adapter: Adapter = _load(order.adapter)(tools)
    for name, value in order.environment.items():
        if os.environ[name] == value:
            del os.environ[name]
    return adapter


def _set_environment(group: Group) -> None:
    if Quirk.SAW_THE_HOST not in group.quirks:
        os.environ.update(
            USER="krepro", PATH=f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
        )
    os.environ.update(group.settings.get("environment", {}))
    time.tzset()


def _seed_of(group: Group, row: object = None) -> str:
    return digest_of([os.path.relpath(group.op_folder), group.target, row])


def _folders(group: Group, key: str) -> list[str]:
    """The op's own folder, and those that a setting adds."""
    entries = [".", *group.settings.get(key, [])]
    return [os.path.normpath(f"{group.op_folder}/{entry}") for entry in entries]
