"""Check many objects in parallel, and cache each result by the object's digest."""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from krepro.common.digests import digest_of
from krepro.errors import FormatError
from krepro.lint.violation import Place, Violation, ViolationKind, not_checked
from krepro.storage.cache.code_digest import code_digest
from krepro.storage.cache.entries import Version
from krepro.storage.cache.results import Kind, Query
from krepro.storage.cache.session import open_cache
from krepro.storage.cache.untrusted import require_type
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
    """Return the local cache's result for the same bytes under the same rules, or None."""
    return open_cache().find_local(_query_for(request))


def fetch_bundles(folders: Iterable[Iterable[Request]]) -> None:
    """Copy the shared cache's results for whole folders to the local cache, in few requests."""
    open_cache().fetch_bundles(Kind.LINT, (map(_query_for, requests) for requests in folders))


def fetch_shared(requests: Iterable[Request]) -> None:
    """Copy the shared cache's results of these requests to the local cache, for `load_cached`.

    `check_all` asks the shared cache itself. This is for callers to whom the bytes cost more.
    """
    cache = open_cache()
    if cache.has_shared:
        for _ in cache.find_all((None, _query_for(request)) for request in requests):
            pass


def check_all(
    items: Iterable[tuple[_Label, Request | Result]], jobs: int | None
) -> Iterator[tuple[_Label, Result]]:
    """Yield each item's label with its result, in order. An item may bring its result with it."""

    def check_item(
        process: LlvmProcess, item: tuple[tuple[_Label, Request | Result], Result | None]
    ) -> tuple[_Label, Result]:
        (label, work), cached = item
        if isinstance(work, Result):
            return label, work
        # An earlier item may have had the same bytes.
        return label, cached or load_cached(work) or _check(process, work)

    queries = (
        ((label, work), _query_for(work) if isinstance(work, Request) else None)
        for label, work in items
    )
    return map_in_order(check_item, open_cache().find_all(queries), jobs)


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
    version = Version("", json.dumps(result.violations).encode())
    open_cache().store(Kind.LINT, cache_key(request), version, is_shareable=True)


def _query_for(request: Request) -> Query[Result]:
    return Query(Kind.LINT, cache_key(request), _decode, _decode)


def _decode(content: bytes) -> Result:
    """Return the result that a cache entry holds, and raise if it is malformed."""
    rows = json.loads(content)
    if not isinstance(rows, list):
        raise FormatError("is no list of violations")
    violations = []
    for fields in rows:
        stored = Violation(*fields)
        place, cause = (Place(*pair) if pair else None for pair in (stored.place, stored.cause))
        violations.append(
            stored._replace(kind=ViolationKind(stored.kind), place=place, cause=cause)
        )
    require_type(violations, list[Violation])
    return Result(violations, is_cached=True)


def cache_key(request: Request) -> str:
    """Return a digest of all that an object's result depends on."""
    return digest_of([request.sha256, request.threads, _rules_digest()])


@functools.cache
def _rules_digest() -> str:
    """Return a digest of the code that reads and checks objects, and of the disassembler's version."""
    wheel = find_disassembler()
    code = code_digest("common", "formats", "isa", "lint")
    return digest_of([code, wheel.version if wheel else None])
