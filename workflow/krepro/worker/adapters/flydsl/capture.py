"""Run a builder, and keep what each launcher that it calls would have compiled."""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from krepro.common.quirks import NO_QUIRKS, Quirk, Quirks
from krepro.worker.adapters.flydsl.llvm_state import LlvmState, Options
from krepro.worker.adapters.flydsl.releases import Prepared, Release
from krepro.worker.errors import BuildError
from krepro.worker.isolation import cause_of

_HOW_TO_STOP = (
    "That came after a launcher. If the code checks results, which a build does not have, "
    "call it inside `with krepro.authoring.flydsl.stop_after_launch():`"
)


@dataclass(frozen=True)
class Value:
    """One argument in the traced IR. Only the Python signature has its name and its sign."""

    name: str
    type: str  # as MLIR writes it
    is_unsigned: bool
    first_name: str | None = None  # in an earlier launcher that was given the same placeholder


@dataclass
class LauncherCall:
    """One call of a launcher."""

    prepared: Prepared
    parameters: list[Value]
    kernels: dict[str, list[Value]]  # by symbol: its parameters
    llvm_state: Options  # the global options that held during the call


@dataclass
class Calls:
    """All that a builder did."""

    calls: list[LauncherCall] = field(default_factory=list)
    failure: str | None = None  # of the builder's own code, which an earlier release ignored


class _Captured(BaseException):
    """Ends a launcher's call at its compile. Not an Exception, so no wrapper swallows it."""


class Capture:
    """Takes FlyDSL's compiler over. A launcher's call then returns None, as when it only compiles."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self._types_of = importlib.import_module("flydsl.compiler.protocol").get_ir_types
        self._calls: list[LauncherCall] = []
        self._parameters: list[Value] = []
        self._kernels: dict[str, list[Value]] = {}
        self._first_names: dict[int, tuple[object, str]] = {}  # by id, each with its placeholder
        self._quirks = NO_QUIRKS
        self.llvm_state = LlvmState()
        self._note_a_launch = importlib.import_module("krepro.authoring.flydsl").note_a_launch
        self._has_a_launcher_failed = False
        release.divert_compiles(self._take)
        self._wrap(release.jit.JitFunction, release.launcher_call, self._call_a_launcher)
        self._wrap(release.jit, "convert_to_jit_arguments", self._convert_arguments)
        self._wrap(release.kernels.KernelFunction, "_emit_kernel", self._emit_a_kernel)

    def run(self, build: Callable[[], object], quirks: Quirks = NO_QUIRKS) -> Calls:
        result = Calls()
        self._calls = result.calls
        self._first_names = {}
        self._quirks = quirks
        try:
            build()
        except _Captured:
            pass
        except (Exception, SystemExit) as error:
            is_plainly_a_fault = isinstance(error, MemoryError | NameError)
            is_plainly_a_fault |= "stop_after_launch" in str(error)
            if is_plainly_a_fault or self._has_a_launcher_failed or not result.calls:
                raise
            if Quirk.IGNORED_BUILDER_ERROR not in quirks:
                raise BuildError(f"{cause_of(error)}. {_HOW_TO_STOP}") from error
            result.failure = cause_of(error)
        if not result.calls:
            raise BuildError("the builder never called a @flyc.jit launcher; call one")
        return result

    def _wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        plain = getattr(owner, name)
        setattr(owner, name, lambda *values, **named: wrapper(plain, *values, **named))

    def _take(self, prepared: Prepared) -> NoReturn:
        self._calls.append(
            LauncherCall(prepared, self._parameters, self._kernels, self.llvm_state.changed())
        )
        raise _Captured

    def _call_a_launcher(self, plain: Callable[..., Any], /, *values: Any, **named: Any) -> Any:
        try:
            return plain(*values, **named)
        except _Captured:
            if Quirk.FIRST_LAUNCHER_ONLY in self._quirks:
                raise
            self._note_a_launch()
            return None
        except Exception:
            self._has_a_launcher_failed = bool(self._calls)
            raise

    def _convert_arguments(self, plain: Callable[..., Any], /, *values: Any) -> Any:
        converted = plain(*values)
        names, arguments, *_ = converted
        given = values[1].arguments
        self._parameters = self._values(names, arguments)
        for at, each in enumerate(self._parameters):
            if earlier := self._first_names.get(id(given.get(each.name))):
                self._parameters[at] = replace(each, first_name=earlier[1])
        for name in names:
            if not isinstance(given[name], int | float):
                self._first_names.setdefault(id(given[name]), (given[name], name))
        self._kernels = {}
        return converted

    def _emit_a_kernel(
        self, plain: Callable[..., Any], kernel: Any, context: Any, /, *call: Any, **more: Any
    ) -> Any:
        emitted = plain(kernel, context, *call, **more)
        symbol, arguments, *_ = emitted
        bound: inspect.BoundArguments = kernel._sig.bind(*call[0], **call[1])
        bound.apply_defaults()
        names: list[str] = []  # of those that are not compiled in
        for name, value in bound.arguments.items():
            if len(names) < len(arguments) and value is arguments[len(names)]:
                names.append(name)
        self._kernels[symbol] = self._values(names, arguments)
        return emitted

    def _values(self, names: list[str], arguments: Any) -> list[Value]:
        values = []
        for name, argument in zip(names, arguments, strict=True):
            types = self._types_of(argument)
            is_unsigned = getattr(type(argument), "signed", None) is False
            for number, each in enumerate(types):
                values.append(
                    Value(f"{name}_{number}" if len(types) > 1 else name, str(each), is_unsigned)
                )
        return values
