"""The worker's main loop, which reads each batch from a file and sends its responses through a pipe."""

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

from krepro.common.confinement import confine_a_compile
from krepro.common.digests import digest_of
from krepro.common.input_tree import Tree
from krepro.common.libraries import files_of_library
from krepro.common.linux import die_with, prefer_huge_pages
from krepro.common.quirks import Quirk
from krepro.common.requests import END_OF_BATCH, BatchRequest, Request, RequestGroup
from krepro.common.responses import Failed, Response, encode
from krepro.worker.actions import Action, Context
from krepro.worker.adapters import Adapter
from krepro.worker.errors import BuildError
from krepro.worker.home import TemporaryHome
from krepro.worker.import_remedies import find_remedy
from krepro.worker.imports import Importer, is_op_source
from krepro.worker.isolation import (
    add_remedies_with,
    describe_error,
    limit_memory,
    run_isolated,
    stay_in_the_foreground,
)
from krepro.worker.observation.access_log import AccessLog
from krepro.worker.observation.client import ObserverClient
from krepro.worker.observation.observer import Observer
from krepro.worker.observation.path_classifier import PathClassifier
from krepro.worker.observation.python312_glob import patch_glob
from krepro.worker.observation.python_hooks import PythonHooks
from krepro.worker.observation.reporting import explain_failure
from krepro.worker.shared_state import SharedStateDetector, has_running_children
from krepro.worker.terminal import Terminal
from krepro.worker.tools import Tools


def serve() -> None:
    """Serve batches until the pipeline closes its pipe.

    The command line holds the pipeline's process id and the descriptors of two pipes. A byte on the
    first pipe announces a new batch in the file `~/batch`. The second pipe takes the responses.
    """
    parent_pid, batches_fd, responses_fd = map(int, sys.argv[1:])
    die_with(parent_pid)
    os.set_inheritable(batches_fd, False)
    gc.disable()  # Imports create too little garbage to be worth the collector's time.
    batch_file = Path(os.environ["HOME"], "batch")
    server = None
    while os.read(batches_fd, 1):
        batch: BatchRequest = pickle.loads(batch_file.read_bytes())
        if server is None:
            server = _Server(batch, responses_fd)
        server.serve(batch)
    os._exit(0)


class _Server:
    """Holds the imported compiler, and forks a process for each group of a batch.

    The first batch sets the server up. Later batches differ only in their action and their groups.
    """

    def __init__(self, first_batch: BatchRequest, responses_fd: int) -> None:
        if first_batch.runs_in_foreground:
            stay_in_the_foreground(Terminal(debugs_errors=first_batch.debugs_errors))
        patch_glob()
        self._responses = open(responses_fd, "wb")  # noqa: SIM115 - lives as long as the process
        os.set_inheritable(responses_fd, False)
        self._tools = Tools(Path(first_batch.scratch), first_batch.engine.fallback_zig)
        self._adapter = _create_adapter(first_batch, self._tools)
        self._files_of_library = functools.cache(files_of_library)
        self._is_warm = False

    def serve(self, batch: BatchRequest) -> None:
        """Send a response to each request of a batch, and then the end marker."""
        self._batch = batch
        action_class: type[Action] = _import_class(batch.action)
        if action_class.generates_code and not self._is_warm:
            self._is_warm = True
            self._adapter.warm_up()
            prefer_huge_pages()
        self._action = action_class(self._tools, batch)
        gc.freeze()  # Otherwise each fork's first collection copies every page that holds an object.
        for group in batch.groups:
            self._serve_group(group)
        self._responses.write(END_OF_BATCH)
        self._responses.flush()

    def _serve_group(self, group: RequestGroup) -> None:
        """Handle a group's requests in a child process, starting another if that one stops early."""
        requests = group.requests
        preloads = True
        while requests:
            observer = Observer(
                self._path_classifier_for(group),
                group.unhashed_packages,
                hides_the_host=Quirk.SAW_THE_HOST not in group.quirks,
            )
            work = functools.partial(
                self._handle_requests, group, requests, observer, preloads=preloads
            )
            outcome = run_isolated(
                work, requests[0].log, seconds=None, meanwhile=observer.serve_until
            )
            if isinstance(outcome, Failed):
                for request in requests:
                    self._send(Response(request.number, outcome, log_number=requests[0].number))
                return
            if outcome == 0:
                preloads = False
            requests = requests[outcome:]

    def _handle_requests(
        self,
        group: RequestGroup,
        requests: Sequence[Request],
        observer: Observer,
        *,
        preloads: bool,
    ) -> int:
        """Import the source and handle requests in the group's process. Return how many were handled.

        The process stops early if its next object would share state with an earlier one. It handles
        none if forks cannot use what the action has preloaded.
        """
        if self._action.has_limited_memory:
            limit_memory(group.limits.memory_mb)
        if self._batch.sandbox:
            confine_a_compile(self._batch.sandbox)
        home = TemporaryHome(self._tools.private_folder() / "home")
        _set_environment(group)
        op_folders = _search_folders(group, "include_path")
        client = observer.attach(op_folders, is_enabled=self._batch.is_observed)
        detector = SharedStateDetector()
        hooks = None
        if self._batch.is_observed and Quirk.SAW_THE_HOST not in group.quirks:
            hooks = PythonHooks(is_op_source)
            hooks.begin_import(_seed_for(group))
        context = self._import_source(group, client, home, preloads=preloads)
        if context is None:
            return 0
        shares_state = (
            detector.has_new_state() or home.has_files() or context.imported.has_left_files
        )
        gc.freeze()
        gc.set_threshold(100_000)
        gc.enable()

        for count, request in enumerate(requests, start=1):
            if hooks:
                hooks.begin_object(_seed_for(group, request.row.values))
            outcome = self._action.handle(context, request)
            home.reset()
            # End the phase here, so that a failed object's accesses do not count for the next one.
            last_accesses = client.take()
            if isinstance(outcome, Failed):
                outcome = replace(outcome, cause=explain_failure(outcome.cause, last_accesses))
            self._send(Response(request.number, outcome, log_number=request.number))
            if self._action.runs_builders and (shares_state or has_running_children()):
                return count
        return len(requests)

    def _import_source(
        self, group: RequestGroup, client: ObserverClient, home: TemporaryHome, *, preloads: bool
    ) -> Context | None:
        """Prepare the adapter, which imports the op's source, and return the group's context.

        Return None if forks cannot use what the action has preloaded.
        """
        packages_to_skip = group.settings.get("skip_init", [])
        importer = Importer(_search_folders(group, "import_path"), packages_to_skip, client)
        add_remedies_with(functools.partial(find_remedy, group))
        importer.install()
        signal.alarm(0 if self._batch.runs_in_foreground else group.limits.seconds)
        try:
            self._adapter.use_recipe(group.recipe_version)
            self._adapter.prepare(group, importer)
            importer.skipped.require_no_name_missed()
            if preloads and not self._action.preload(group, importer):
                return None
        except Exception as error:
            cause = describe_error(error)
            explanation = explain_failure(cause, client.take())
            if explanation == cause:
                raise
            raise BuildError(explanation) from error
        signal.alarm(0)
        imported = AccessLog().then(client.take())  # `then` raises any error that the log holds.
        home.mark_baseline()
        return Context(self._adapter, group, importer, client, imported, home)

    def _path_classifier_for(self, group: RequestGroup) -> PathClassifier:
        source = os.path.normpath(f"{group.op_folder}/{group.settings.get('source', 'none')}")
        return PathClassifier(
            Tree(self._batch.root, group.outputs),
            input_folders=[
                group.repository,
                *_search_folders(group, "import_path"),
                *_search_folders(group, "include_path"),
                os.path.dirname(source),
            ],
            scratch=self._batch.scratch,
            libraries={path: self._files_of_library(path) for path in group.libraries.values()},
            unpinned_packages=group.unpinned_packages,
        )

    def _send(self, response: Response) -> None:
        self._responses.write(encode(response) + b"\n")
        self._responses.flush()


def _import_class(name: str) -> Any:
    """Import and return the class that is named as `module:Class`."""
    module, _, member = name.partition(":")
    return getattr(importlib.import_module(module), member)


def _create_adapter(batch: BatchRequest, tools: Tools) -> Adapter:
    """Create the batch's adapter, which imports its compiler.

    A compiler reads some environment variables only when it is imported, so the ops' variables are
    set for the import. They are then removed again, because they must not affect the warm-up.
    """
    os.environ.update(batch.environment)
    adapter: Adapter = _import_class(batch.adapter)(tools)
    for name, value in batch.environment.items():
        if os.environ[name] == value:
            del os.environ[name]
    return adapter


def _set_environment(group: RequestGroup) -> None:
    """Set the environment variables for a group's compiles."""
    if Quirk.SAW_THE_HOST not in group.quirks:
        os.environ.update(
            USER="krepro", PATH=f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
        )
    os.environ.update(group.settings.get("environment", {}))
    time.tzset()


def _seed_for(group: RequestGroup, row: object = None) -> str:
    """Return the seed of a row's random bytes and ids, or of the import's if there is no row."""
    return digest_of([os.path.relpath(group.op_folder), group.target, row])


def _search_folders(group: RequestGroup, setting: str) -> list[str]:
    """Return the op's own folder, followed by the folders that a setting of op.yaml lists."""
    entries = [".", *group.settings.get(setting, [])]
    return [os.path.normpath(f"{group.op_folder}/{entry}") for entry in entries]
