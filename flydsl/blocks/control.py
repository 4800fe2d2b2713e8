"""Run-time branches and loops that take closures.

FlyDSL turns `if` and `for` into device code only inside a decorated function, and then wants every
object used in the body to be a device value. With these, kernels can be ordinary Python classes.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import flydsl.compiler as flyc
import flydsl.expr as fx

State = TypeVar("State")


@flyc.jit
def when(condition: fx.Boolean, body: Callable[[], None]) -> None:
    if condition:
        body()


@flyc.jit
def repeat(start: Any, stop: Any, step: Any, body: Callable[[fx.Int32], None]) -> None:
    for index in range(fx.Int32(start), fx.Int32(stop), fx.Int32(step)):
        body(fx.Int32(index))


@flyc.jit
def fold(
    start: Any, stop: Any, step: Any, body: Callable[[fx.Int32, State], State], state: State
) -> State:
    """Loop with `state = body(index, state)`. The state is a device value or a list of them."""
    for index in range(fx.Int32(start), fx.Int32(stop), fx.Int32(step)):
        state = body(fx.Int32(index), state)
    return state
