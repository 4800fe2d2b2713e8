"""What a worker does with each question. The pipeline names one action for a whole order."""

import os
import random
import signal
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from krepro.common.answers import Compiled, Done, Failed, NumericsAnswer, Skipped, encode
from krepro.common.digests import digest_of, sha256
from krepro.common.inputs import without_implied
from krepro.common.orders import Group, Order, Question
from krepro.common.quirks import Quirk
from krepro.worker.adapters import Adapter, Emitted
from krepro.worker.errors import BuildError, RefusedError, UnsupportedError
from krepro.worker.home import Home
from krepro.worker.imports import Importer
from krepro.worker.isolation import generate_checked, isolated
from krepro.worker.observation.account import observation_of
from krepro.worker.observation.seen import Seen
from krepro.worker.observation.watch import Watch
from krepro.worker.places import refuse_places_in, scrubbed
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


class Action(ABC):
    """One kind of work."""

    generates_code = True
    runs_builders = True  # so no question may find what an earlier one has left
    has_limited_memory = True

    def __init__(self, tools: Tools, order: Order) -> None:
        """Runs once, in the server."""
        self._tools = tools

    @abstractmethod
    def answer(
        self, context: Context, question: Question
    ) -> Done | Compiled | Skipped | NumericsAnswer:
        """Runs in the group's process, which the next question needs as it is."""


class Validate(Action):
    """Put a row to its op. Only the spec class and the predicate run, so it needs no fork."""

    generates_code = False
    runs_builders = False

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
        seeded = random.getstate()

        def compile_in_the_fork() -> Compiled | Skipped:
            random.setstate(seeded)  # a fork seeds it anew, whatever seed the source had set
            return _compile(context, question)

        return isolated(compile_in_the_fork, question.log, context.group.limits.seconds)


def ir_digest(context: Context, emitted: Emitted) -> str:
    """Return the digest of what code generation is given. A pin goes by it, but no cache does."""
    group, before = context.group, context.importer.environment
    names = {name for name, _ in os.environ.items() ^ before.items()}
    variables = {name: _scrubbed(context, os.environ.get(name, "")) for name in names}
    return digest_of([group.identity, group.target, emitted.key, *filter(None, [variables])])


def _compile(context: Context, question: Question) -> Compiled | Skipped:
    try:
        accepted = context.adapter.accept(question.row)
    except UnsupportedError as error:
        if not context.group.skips_refused_rows:
            raise
        seen = context.imported.then(context.watch.take())
        return Skipped(_scrubbed(context, str(error)), observation_of(seen))
    emitted = context.adapter.emit(accepted.argument)
    listings = {kind: _listing(emitted, kind, question.log) for kind in question.listings}
    seen = context.imported.then(context.watch.take())
    key = ir_digest(context, emitted)
    # Code generation may read what the source wrote, and then the IR does not tell the whole.
    is_all_in_the_ir = not (seen.has_left_files or context.home.holds_files())

    code = generate_checked(emitted.generate)
    generating = context.watch.take()
    seen = seen.then(generating)
    launches = tuple(
        replace(each, gap=each.gap and _scrubbed(context, each.gap)) for each in emitted.launches
    )
    if Quirk.SAW_THE_HOST not in context.group.quirks:
        refuse_places_in(code, "the object", seen.places)
        refuse_places_in(encode(accepted.spec), "a field of its spec", seen.places)
    return Compiled(
        row=accepted.row,
        spec=accepted.spec,
        symbol=emitted.symbol,
        ir_sha256=_key_with(key, context.adapter.relevant(generating))
        if is_all_in_the_ir
        else sha256(code),
        code=code,
        definitions=accepted.definitions,
        launches=launches,
        listings=listings,
        observation=observation_of(context.adapter.relevant(seen)),
    )


def _scrubbed(context: Context, text: str) -> str:
    return scrubbed(text, context.imported.places, context.group.settings.get("environment", {}))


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
    """Add what code generation itself read of the workspace, as the assembler does."""
    inputs = sorted(without_implied(generating.inputs))
    return digest_of([key, inputs]) if inputs else key
