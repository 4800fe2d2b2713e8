"""The actions that a worker performs on each request. The pipeline names one for a whole batch."""

import os
import random
import signal
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from krepro.common.digests import digest_of, sha256
from krepro.common.inputs import without_implied
from krepro.common.launch import Launch
from krepro.common.quirks import Quirk
from krepro.common.requests import BatchRequest, Request, RequestGroup
from krepro.common.responses import Compiled, Done, Failed, NumericsOutcome, Skipped, encode
from krepro.worker import heap
from krepro.worker.adapters import Adapter, Emitted
from krepro.worker.errors import BuildError, RefusedError, UnsupportedError
from krepro.worker.home import TemporaryHome
from krepro.worker.imports import Importer
from krepro.worker.isolation import describe_error, run_compiler, run_isolated
from krepro.worker.observation.access_log import AccessLog
from krepro.worker.observation.client import ObserverClient
from krepro.worker.observation.reporting import to_observation
from krepro.worker.redaction import redact, reject_local_paths
from krepro.worker.tools import Tools


@dataclass(frozen=True)
class Context:
    """The state that all requests of one group share."""

    adapter: Adapter
    group: RequestGroup
    importer: Importer
    observer: ObserverClient
    imported: AccessLog  # what the import of the source accessed, which counts for every object
    home: TemporaryHome

    def collect_accesses(self) -> AccessLog:
        """End the current phase, and return its accesses together with those of the import."""
        self.importer.skipped.require_no_name_missed()
        return self.imported.then(self.observer.take())


class Action(ABC):
    """One kind of work that a worker can do. The server creates one instance for each batch."""

    generates_code = True  # If so, the server warms up the compiler first.
    runs_builders = True  # If so, no request may see what an earlier request left behind.
    has_limited_memory = True

    def __init__(self, tools: Tools, batch: BatchRequest) -> None:
        self._tools = tools

    def preload(self, group: RequestGroup, importer: Importer) -> bool:
        """Import what each request of a group would otherwise import, besides the op's source.

        Return whether forks can use the result, which they cannot if it has a thread, for example.
        The group then starts again in a new process, and this is not called there.
        """
        return True

    @abstractmethod
    def handle(
        self, context: Context, request: Request
    ) -> Done | Compiled | Skipped | NumericsOutcome:
        """Return the outcome of one request.

        This runs in the group's process, and must leave that unchanged for the next request.
        """


class Validate(Action):
    """Checks that an op accepts a row, without compiling it.

    Only the spec class and the predicate run, so no fork is needed.
    """

    generates_code = False
    runs_builders = False

    def handle(self, context: Context, request: Request) -> Done | Failed:
        signal.alarm(context.group.limits.seconds)
        try:
            context.adapter.accept(request.row)
        except RefusedError as error:
            is_skipped = isinstance(error, UnsupportedError) and context.group.skips_refused_rows
            if not is_skipped:
                return Failed(str(error), is_refusal=True)
        except Exception as error:
            return Failed(describe_error(error), is_refusal=True)
        finally:
            signal.alarm(0)
        return Done()


class Compile(Action):
    """Compiles a row into an object, in a process of its own."""

    def __init__(self, tools: Tools, batch: BatchRequest) -> None:
        super().__init__(tools, batch)
        self._heap_block = heap.reserve_block()

    def handle(self, context: Context, request: Request) -> Compiled | Skipped | Failed:
        random_state = random.getstate()

        def compile_in_the_fork() -> Compiled | Skipped:
            heap.release_block(self._heap_block)
            # A fork reseeds `random`, which would discard any seed that the source has set.
            random.setstate(random_state)
            return _compile(context, request)

        return run_isolated(compile_in_the_fork, request.log, context.group.limits.seconds)


def _compile(context: Context, request: Request) -> Compiled | Skipped:
    """Run the source for one row, generate its code, and return the object with its inputs."""
    adapter = context.adapter
    try:
        accepted = adapter.accept(request.row)
    except UnsupportedError as error:
        if not context.group.skips_refused_rows:
            raise
        accesses = context.collect_accesses()
        return Skipped(_redact(context, str(error)), to_observation(accesses))
    emitted = adapter.emit(accepted.argument)
    listings = {kind: _make_listing(emitted, kind, request.log) for kind in request.listings}
    accesses = context.collect_accesses()
    ir_digest = _ir_digest(context, emitted)
    has_left_files = accesses.has_left_files or context.home.has_files()

    code = run_compiler(emitted.generate)
    generation_accesses = context.observer.take()
    accesses = accesses.then(generation_accesses)
    if not (Quirk.SAW_THE_HOST in context.group.quirks or context.group.with_line_tables):
        reject_local_paths(code, "the object", accesses.local_paths)
        reject_local_paths(encode(accepted.spec), "a field of its spec", accesses.local_paths)

    if has_left_files:
        # Code generation may have read a file that the source wrote, so the IR alone does not
        # determine the object.
        ir_sha256 = sha256(code)
    else:
        ir_sha256 = _add_generation_inputs(ir_digest, adapter.drop_irrelevant(generation_accesses))
    return Compiled(
        row=accepted.row,
        spec=accepted.spec,
        symbol=emitted.symbol,
        ir_sha256=ir_sha256,
        code=code,
        definitions=accepted.definitions,
        launches=tuple(_redact_launch(context, launch) for launch in emitted.launches),
        listings=listings,
        observation=to_observation(adapter.drop_irrelevant(accesses)),
    )


def _ir_digest(context: Context, emitted: Emitted) -> str:
    """Return the digest of all that is passed to code generation, which a lock records.

    The digest includes any environment variable that the source changed. It decides whether a pin
    still holds, but it is not a cache key.
    """
    changed = {name for name, _ in os.environ.items() ^ context.importer.environment.items()}
    parts: list[object] = [context.group.identity, context.group.target, emitted.key]
    if changed:
        parts.append({name: _redact(context, os.environ.get(name, "")) for name in changed})
    return digest_of(parts)


def _add_generation_inputs(ir_digest: str, generation_accesses: AccessLog) -> str:
    """Extend the digest by the inputs of code generation itself, such as an assembler's includes."""
    inputs = sorted(without_implied(generation_accesses.inputs))
    return digest_of([ir_digest, inputs]) if inputs else ir_digest


def _redact(context: Context, text: str) -> str:
    environment = context.group.settings.get("environment", {})
    return redact(text, context.imported.local_paths, environment)


def _redact_launch(context: Context, launch: Launch) -> Launch:
    return replace(launch, gap=_redact(context, launch.gap)) if launch.gap else launch


def _make_listing(emitted: Emitted, kind: str, log: str) -> str:
    """Return the listing of a kernel's instructions or of its IR. `kind` is `isa` or `ir`.

    The listing is made in a fork, because it would change LLVM's state for the object itself.
    """
    make_listing = emitted.isa_listing if kind == "isa" else emitted.ir_listing
    if make_listing is None:
        raise BuildError(f"its producer has no {kind.upper()} to show; drop --{kind}")
    listing = run_isolated(make_listing, log, seconds=None)
    if isinstance(listing, Failed):
        raise BuildError(listing.cause)
    return listing
