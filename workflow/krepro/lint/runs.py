"""Check many objects in parallel, and cache each result by the object's digest."""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from krepro import bundled
from krepro.common.cache import Cache
from krepro.common.digests import digest_of, source_digest
from krepro.lint.violation import Place, Violation, ViolationKind, not_checked
from krepro.storage.files import cache_folder
from krepro.toolchain.llvm_process import (
    CrashedError,
    LlvmProcess,
    NoDisassemblerError,
    map_in_order,
)
from krepro.toolchain.llvm_wheel import find_disassembler

_Label = TypeVar("_Label")


@dataclass(frozen=True)
class Request:
    """An object to check. Its content is needed only if no result is cached."""

    sha256: str
    content: bytes = b""
    threads: Mapping[str, int] = field(default_factory=dict)  # see `Checker.check`


@dataclass(frozen=True)
class Result:
    """The violations of one object."""

    violations: list[Violation]
    is_cached: bool = False


def load_cached(request: Request) -> Result | None:
    """Return the result of an earlier check of the same bytes under the same rules, or None."""
    content = Cache(cache_folder()).get("lint", cache_key(request))
    if content is None:
        return None
    violations = []
    for fields in json.loads(content):
        stored = Violation(*fields)
        place, cause = (Place(*pair) if pair else None for pair in (stored.place, stored.cause))
        violations.append(
            stored._replace(kind=ViolationKind(stored.kind), place=place, cause=cause)
        )
    return Result(violations, is_cached=True)


def check_all(
    items: Iterable[tuple[_Label, Request | Result]], jobs: int | None
) -> Iterator[tuple[_Label, Result]]:
    """Yield each item's label with its result, in order. An item may bring its result with it."""

    def check_item(
        process: LlvmProcess, item: tuple[_Label, Request | Result]
    ) -> tuple[_Label, Result]:
        label, work = item
        if isinstance(work, Result):
            return label, work
        return label, load_cached(work) or _check(process, work)

    return map_in_order(check_item, items, jobs)


def _check(process: LlvmProcess, request: Request) -> Result:
    """Check an object, and cache the result unless it depends on this machine."""
    try:
        violations = process.call("krepro.lint.checker:check", request.content, request.threads)
    except NoDisassemblerError as error:
        return Result([not_checked("no-disassembler", error.cause)._replace(repair=error.repair)])
    except CrashedError as error:
        return Result([not_checked("crash", str(error))])
    store_result(request, Result(violations))
    return Result(violations)


def store_result(request: Request, result: Result) -> None:
    """Put an object's result into the cache."""
    Cache(cache_folder()).put("lint", cache_key(request), json.dumps(result.violations).encode())


def cache_key(request: Request) -> str:
    """Return a digest of all that an object's result depends on."""
    return digest_of([request.sha256, request.threads, _rules_digest()])


@functools.cache
def _rules_digest() -> str:
    """Return a digest of the code that reads and checks objects, and of the disassembler's version."""
    digests = []
    for folder in ("formats", "isa", "lint"):
        for source in (bundled.PACKAGE / folder).rglob("*.py"):
            digests.append(source_digest(source.read_bytes()))
    wheel = find_disassembler()
    return digest_of([sorted(digests), wheel.version if wheel else None])
