"""What a worker does with each question. The pipeline names one action for a whole order."""

import signal
from abc import ABC, abstractmethod
from dataclasses import dataclass

from krepro.common.answers import Compiled, Done, Failed, NumericsAnswer, Observation, Skipped
from krepro.common.cache import Cache, code_key
from krepro.common.digests import digest_of, sha256
from krepro.common.inputs import without_implied
from krepro.common.orders import Group, Order, Question
from krepro.worker.adapters import Adapter, Emitted
from krepro.worker.errors import BuildError, RefusedError, UnsupportedError
from krepro.worker.home import Home
from krepro.worker.imports import Importer
from krepro.worker.isolation import generate_checked, isolated
from krepro.worker.observation.seen import Seen
from krepro.worker.observation.watch import Watch
from krepro.worker.tools import Tools


@dataclass(frozen=True)
class Context:
    """What the questions of one group share."""

    adapter: Adapter
    group: Group
    importer: Importer
    watch: Watch
    imported: Seen  # by importing the source, which counts for every object
    home: Home
    cache: Cache


class Action(ABC):
    """One kind of work."""

    generates_code = True
    has_limited_memory = True

    def __init__(self, tools: Tools, order: Order) -> None:
        """Runs once, in the server."""
        self._tools = tools

    @abstractmethod
    def answer(
        self, context: Context, question: Question
    ) -> Done | Compiled | Skipped | NumericsAnswer:
        """Runs in the group's process, which the next question needs as it is."""


class Vet(Action):
    """Put a row to its op. Only the spec class and the predicate run, so it needs no fork."""

    generates_code = False

    def answer(self, context: Context, question: Question) -> Done | Failed:
        signal.alarm(context.group.limits.seconds)
        try:
            context.adapter.accept(question.row)
        except RefusedError as error:
            if not (isinstance(error, UnsupportedError) and context.group.skips_refused_rows):
                return Failed(str(error), is_refusal=True)
        except Exception as error:
            return Failed(f"{type(error).__name__}: {error}", is_refusal=True)
        finally:
            signal.alarm(0)
        return Done()


class Compile(Action):
    """Make a row's object, in a process of its own."""

    def answer(self, context: Context, question: Question) -> Compiled | Skipped | Failed:
        seconds = context.group.limits.seconds
        return isolated(lambda: _compile(context, question), question.log, seconds)


def ir_key(group: Group, emitted: Emitted) -> str:
    """The digest of all that code generation is given."""
    return digest_of([group.identity, group.target, emitted.key])


def _compile(context: Context, question: Question) -> Compiled | Skipped:
    try:
        accepted = context.adapter.accept(question.row)
    except UnsupportedError as error:
        if not context.group.skips_refused_rows:
            raise
        return Skipped(str(error), context.imported.then(context.watch.take()).observation())
    emitted = context.adapter.emit(accepted.argument)
    listings = {kind: _listing(emitted, kind, question.log) for kind in question.listings}
    seen = context.imported.then(context.watch.take())
    key = ir_key(context.group, emitted)

    def compiled(
        code: bytes | None, ir_sha256: str, observation: Observation, *, is_generated: bool = False
    ) -> Compiled:
        return Compiled(
            row=accepted.row,
            spec=accepted.spec,
            symbol=emitted.symbol,
            ir_sha256=ir_sha256,
            code=code,
            is_generated=is_generated,
            definitions=accepted.definitions,
            launches=emitted.launches,
            listings=listings,
            observation=observation,
        )

    # Code generation may read what the source wrote, and then the IR does not tell the whole.
    is_all_in_the_ir = not (seen.has_left_files or context.home.holds_files())
    if is_all_in_the_ir:
        if key == question.stored_ir:
            return compiled(None, key, seen.observation())
        cached = context.cache.get("code", code_key(key))
        if cached is not None:
            return compiled(cached, key, seen.observation())

    code = generate_checked(emitted.generate)
    generating = context.watch.take()
    observation = seen.then(generating).observation()
    key = _key_with(key, generating) if is_all_in_the_ir else sha256(code)
    if generating.gap is None:
        context.cache.put("code", code_key(key), code)
    return compiled(code, key, observation, is_generated=True)


def _listing(emitted: Emitted, kind: str, log: str) -> str:
    """In a process of its own, or it would leave LLVM in another state for the object."""
    make = emitted.isa if kind == "isa" else emitted.ir_listing or emitted.llvm_ir
    if make is None:
        raise BuildError(f"its producer has no {kind.upper()} to show; drop --{kind}")
    text = isolated(make, log, seconds=None)
    if isinstance(text, Failed):
        raise BuildError(text.cause)
    return text


def _key_with(key: str, generating: Seen) -> str:
    """If code generation looks at the workspace, the IR alone must never find its result again."""
    inputs = sorted(without_implied(generating.inputs))
    return digest_of([key, inputs]) if inputs else key
