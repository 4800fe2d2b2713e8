"""The worker's main loop, which reads each order from a file and sends its replies through a pipe."""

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
from krepro.worker.home import TemporaryHome
from krepro.worker.imports import Importer, is_op_source
from krepro.worker.isolation import cause_of, isolated, limit_memory, stay_in_the_foreground
from krepro.worker.observation.access_log import AccessLog
from krepro.worker.observation.account import explain_failure
from krepro.worker.observation.client import ObserverClient
from krepro.worker.observation.observer import Observer
from krepro.worker.observation.path_classifier import PathClassifier
from krepro.worker.observation.python312_glob import patch_glob
from krepro.worker.observation.python_hooks import PythonHooks
from krepro.worker.shared_state import SharedStateDetector, has_running_children
from krepro.worker.terminal import Terminal
from krepro.worker.tools import Tools


def serve() -> None:
    """Serve orders until the pipeline closes its pipe.

    The command line holds the pipeline's process id and the descriptors of two pipes. A byte on the
    first pipe announces a new order in the file `~/order`. The second pipe takes the replies.
    """
    parent_pid, orders_fd, replies_fd = map(int, sys.argv[1:])
    die_with(parent_pid)
    os.set_inheritable(orders_fd, False)
    gc.disable()  # Imports create too little garbage to be worth the collector's time.
    order_file = Path(os.environ["HOME"], "order")
    server = None
    while os.read(orders_fd, 1):
        order: Order = pickle.loads(order_file.read_bytes())
        if server is None:
            server = _Server(order, replies_fd)
        server.serve(order)
    os._exit(0)


class _Server:
    """Holds the imported compiler, and forks a process for each group of an order.

    The first order sets the server up. Later orders differ only in their action and their groups.
    """

    def __init__(self, first_order: Order, replies_fd: int) -> None:
        if first_order.is_in_the_foreground:
            stay_in_the_foreground(Terminal(debugs_errors=first_order.debugs_errors))
        patch_glob()
        self._replies = open(replies_fd, "wb")  # noqa: SIM115 - lives as long as the process
        os.set_inheritable(replies_fd, False)
        self._tools = Tools(Path(first_order.scratch), first_order.engine.spare_zig)
        self._adapter = _create_adapter(first_order, self._tools)
        self._files_of_library = functools.cache(files_of_library)
        self._is_warm = False

    def serve(self, order: Order) -> None:
        """Send a reply to each question of an order, and then the end marker."""
        self._order = order
        action_class: type[Action] = _import_class(order.action)
        if action_class.generates_code and not self._is_warm:
            self._is_warm = True
            self._adapter.warm_up()
            prefer_huge_pages()
        self._action = action_class(self._tools, order)
        gc.freeze()  # Otherwise each fork's first collection copies every page that holds an object.
        for group in order.groups:
            self._serve_group(group)
        self._replies.write(END_OF_AN_ORDER)
        self._replies.flush()

    def _serve_group(self, group: Group) -> None:
        """Answer a group's questions in a child process, starting another if that one stops early."""
        questions = group.questions
        while questions:
            observer = Observer(
                self._path_classifier_for(group),
                group.unhashed_packages,
                hides_the_host=Quirk.SAW_THE_HOST not in group.quirks,
            )
            work = functools.partial(self._answer_questions, group, questions, observer)
            outcome = isolated(work, questions[0].log, seconds=None, meanwhile=observer.serve_until)
            if isinstance(outcome, Failed):
                for question in questions:
                    self._send(Reply(question.number, outcome, log_number=questions[0].number))
                return
            questions = questions[outcome:]

    def _answer_questions(
        self, group: Group, questions: Sequence[Question], observer: Observer
    ) -> int:
        """Import the source and answer questions in the group's process. Return how many were answered.

        The process stops early if its next object would share state with an earlier one.
        """
        if self._action.has_limited_memory:
            limit_memory(group.limits.memory_mb)
        if self._order.sandbox:
            confine_a_compile(self._order.sandbox)
        home = TemporaryHome(self._tools.private_folder() / "home")
        _set_environment(group)
        op_folders = _search_folders(group, "include_path")
        client = observer.attach(op_folders, is_enabled=self._order.is_observed)
        detector = SharedStateDetector()
        hooks = None
        if self._order.is_observed and Quirk.SAW_THE_HOST not in group.quirks:
            hooks = PythonHooks(is_op_source)
            hooks.begin_import(_seed_for(group))
        context = self._import_source(group, client, home)
        shares_state = (
            detector.has_new_state() or home.has_files() or context.imported.has_left_files
        )
        gc.freeze()
        gc.set_threshold(100_000)
        gc.enable()

        for count, question in enumerate(questions, start=1):
            if hooks:
                hooks.begin_object(_seed_for(group, question.row.values))
            answer = self._action.answer(context, question)
            home.reset()
            # End the phase here, so that a failed object's accesses do not count for the next one.
            last_accesses = client.take()
            if isinstance(answer, Failed):
                answer = replace(answer, cause=explain_failure(answer.cause, last_accesses))
            self._send(Reply(question.number, answer, log_number=question.number))
            if self._action.runs_builders and (shares_state or has_running_children()):
                return count
        return len(questions)

    def _import_source(self, group: Group, client: ObserverClient, home: TemporaryHome) -> Context:
        """Prepare the adapter, which imports the op's source, and return the group's context."""
        importer = Importer(_search_folders(group, "import_path"), client)
        importer.install()
        signal.alarm(0 if self._order.is_in_the_foreground else group.limits.seconds)
        try:
            self._adapter.use_recipe(group.recipe_version)
            self._adapter.prepare(group, importer)
        except Exception as error:
            cause = cause_of(error)
            explanation = explain_failure(cause, client.take())
            if explanation == cause:
                raise
            raise BuildError(explanation) from error
        signal.alarm(0)
        imported = AccessLog().then(client.take())  # `then` raises any error that the log holds.
        home.mark_baseline()
        return Context(self._adapter, group, importer, client, imported, home)

    def _path_classifier_for(self, group: Group) -> PathClassifier:
        source = os.path.normpath(f"{group.op_folder}/{group.settings.get('source', 'none')}")
        return PathClassifier(
            Tree(self._order.root, group.outputs),
            input_folders=[
                group.repository,
                *_search_folders(group, "import_path"),
                *_search_folders(group, "include_path"),
                os.path.dirname(source),
            ],
            scratch=self._order.scratch,
            libraries={path: self._files_of_library(path) for path in group.libraries.values()},
            unpinned_packages=group.unpinned_packages,
        )

    def _send(self, reply: Reply) -> None:
        self._replies.write(encode(reply) + b"\n")
        self._replies.flush()


def _import_class(name: str) -> Any:
    """Import and return the class that is named as `module:Class`."""
    module, _, member = name.partition(":")
    return getattr(importlib.import_module(module), member)


def _create_adapter(order: Order, tools: Tools) -> Adapter:
    """Create the order's adapter, which imports its compiler.

    A compiler reads some environment variables only when it is imported, so the ops' variables are
    set for the import. They are then removed again, because they must not affect the warm-up.
    """
    os.environ.update(order.environment)
    adapter: Adapter = _import_class(order.adapter)(tools)
    for name, value in order.environment.items():
        if os.environ[name] == value:
            del os.environ[name]
    return adapter


def _set_environment(group: Group) -> None:
    """Set the environment variables for a group's compiles."""
    if Quirk.SAW_THE_HOST not in group.quirks:
        os.environ.update(
            USER="krepro", PATH=f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
        )
    os.environ.update(group.settings.get("environment", {}))
    time.tzset()


def _seed_for(group: Group, row: object = None) -> str:
    """Return the seed of a row's random bytes and ids, or of the import's if there is no row."""
    return digest_of([os.path.relpath(group.op_folder), group.target, row])


def _search_folders(group: Group, setting: str) -> list[str]:
    """Return the op's own folder, followed by the folders that a setting of op.yaml lists."""
    entries = [".", *group.settings.get(setting, [])]
    return [os.path.normpath(f"{group.op_folder}/{entry}") for entry in entries]
