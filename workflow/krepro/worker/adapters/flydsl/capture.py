"""Run a builder, and intercept each launcher that it calls just before FlyDSL would compile it."""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from krepro.common.quirks import NO_QUIRKS, Quirk, Quirks
from krepro.worker.adapters.flydsl.llvm_state import LlvmState, Options
from krepro.worker.adapters.flydsl.releases import PreparedModule, Release
from krepro.worker.errors import BuildError
from krepro.worker.isolation import describe_error

_HOW_TO_STOP = (
    "This error came after a launcher was called. No kernel runs in a build, so if the code checks the "
    "kernel's results, call it inside `with krepro.authoring.flydsl.stop_after_launch():`"
)


@dataclass(frozen=True)
class TracedArgument:
    """One argument in the traced IR, with the name and sign that only the Python signature has."""

    name: str
    type: str  # as MLIR writes it
    is_unsigned: bool
    first_name: str | None = None  # its name in the first launcher that got the same placeholder


@dataclass
class LauncherCall:
    """One intercepted call of a launcher."""

    prepared: PreparedModule
    parameters: list[TracedArgument]
    kernels: dict[str, list[TracedArgument]]  # the parameters of each kernel, by its symbol
    llvm_state: Options  # the global LLVM options that were in effect during the call


@dataclass
class BuilderRun:
    """The launcher calls that one run of a builder made."""

    calls: list[LauncherCall] = field(default_factory=list)
    # The builder's error after a launcher. It is set only under `Quirk.IGNORED_BUILDER_ERROR`.
    ignored_error: str | None = None


class _Captured(BaseException):
    """Ends a launcher's call before its compile. It is a BaseException, so no wrapper swallows it."""


class Capture:
    """Patches FlyDSL to record each launcher call in place of compiling it.

    A launcher's call then returns None, as it does in FlyDSL's own compile-only mode.
    """

    def __init__(self, release: Release) -> None:
        self._release = release
        self._get_ir_types = importlib.import_module("flydsl.compiler.protocol").get_ir_types
        self._calls: list[LauncherCall] = []
        # These two describe the launcher that is being traced.
        self._parameters: list[TracedArgument] = []
        self._kernels: dict[str, list[TracedArgument]] = {}
        # Each placeholder and its first name, by id. Holding the placeholder keeps the id unique.
        self._first_names: dict[int, tuple[object, str]] = {}
        self._quirks = NO_QUIRKS
        self.llvm_state = LlvmState()
        self._note_a_launch = importlib.import_module("krepro.authoring.flydsl").note_a_launch
        self._has_a_later_launcher_failed = False
        release.intercept_compiles(self._on_compile)
        _wrap(release.jit.JitFunction, release.launcher_method, self._on_launcher_call)
        _wrap(release.jit, "convert_to_jit_arguments", self._on_convert_arguments)
        _wrap(release.kernels.KernelFunction, "_emit_kernel", self._on_emit_kernel)

    def run(self, build: Callable[[], object], quirks: Quirks = NO_QUIRKS) -> BuilderRun:
        """Run a builder, and return its launcher calls. Raise BuildError if it made none."""
        result = BuilderRun()
        self._calls = result.calls
        self._first_names = {}
        self._quirks = quirks
        try:
            build()
        except _Captured:
            pass
        except (Exception, SystemExit) as error:
            if not result.calls or self._has_a_later_launcher_failed or _is_certainly_a_bug(error):
                raise
            # The builder may have failed only because it expected a kernel to have run.
            if Quirk.IGNORED_BUILDER_ERROR not in quirks:
                raise BuildError(f"{describe_error(error)}. {_HOW_TO_STOP}") from error
            result.ignored_error = describe_error(error)
        if not result.calls:
            raise BuildError("the builder never called a @flyc.jit launcher; call one")
        return result

    def _on_compile(self, prepared: PreparedModule) -> NoReturn:
        """Record the launcher that FlyDSL is about to compile, and end its call."""
        llvm_options = self.llvm_state.changed_options()
        self._calls.append(LauncherCall(prepared, self._parameters, self._kernels, llvm_options))
        raise _Captured

    def _on_launcher_call(self, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a launcher, and return None to the builder once the call has been recorded."""
        try:
            return original(*args, **kwargs)
        except _Captured:
            if Quirk.FIRST_LAUNCHER_ONLY in self._quirks:
                raise
            self._note_a_launch()
            return None
        except Exception:
            self._has_a_later_launcher_failed = bool(self._calls)
            raise

    def _on_convert_arguments(self, original: Callable[..., Any], /, *args: Any) -> Any:
        """Record a launcher's parameters as FlyDSL converts its arguments."""
        converted = original(*args)
        names, jit_arguments, *_ = converted
        passed_values = args[1].arguments
        self._parameters = self._describe_arguments(names, jit_arguments)
        for index, parameter in enumerate(self._parameters):
            if earlier := self._first_names.get(id(passed_values.get(parameter.name))):
                _, first_name = earlier
                self._parameters[index] = replace(parameter, first_name=first_name)
        for name in names:
            value = passed_values[name]
            if not isinstance(value, int | float):
                self._first_names.setdefault(id(value), (value, name))
        self._kernels = {}
        return converted

    def _on_emit_kernel(
        self, original: Callable[..., Any], kernel: Any, context: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        """Record a kernel's parameters as FlyDSL emits the kernel."""
        emitted = original(kernel, context, *args, **kwargs)
        symbol, runtime_arguments, *_ = emitted
        kernel_args, kernel_kwargs = args[0], args[1]
        bound: inspect.BoundArguments = kernel._sig.bind(*kernel_args, **kernel_kwargs)
        bound.apply_defaults()
        # The run-time arguments are a subsequence of all arguments. The others are compiled in.
        names: list[str] = []
        for name, value in bound.arguments.items():
            if len(names) < len(runtime_arguments) and value is runtime_arguments[len(names)]:
                names.append(name)
        self._kernels[symbol] = self._describe_arguments(names, runtime_arguments)
        return emitted

    def _describe_arguments(self, names: list[str], arguments: Any) -> list[TracedArgument]:
        """Return the IR arguments for some Python arguments, each of which may become several."""
        traced = []
        for name, argument in zip(names, arguments, strict=True):
            ir_types = self._get_ir_types(argument)
            is_unsigned = getattr(type(argument), "signed", None) is False
            for index, ir_type in enumerate(ir_types):
                ir_name = f"{name}_{index}" if len(ir_types) > 1 else name
                traced.append(TracedArgument(ir_name, str(ir_type), is_unsigned))
        return traced


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a function or method with `wrapper`, which gets the original as its first argument."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def _is_certainly_a_bug(error: BaseException) -> bool:
    """Return whether a builder's error would occur even if its kernels had really run."""
    return isinstance(error, MemoryError | NameError) or "stop_after_launch" in str(error)
