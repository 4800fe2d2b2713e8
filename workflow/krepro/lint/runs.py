"""Check many objects in parallel, and cache each result by the object's digest."""

import functools
import json
import os
import queue
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from krepro import bundled
from krepro.common.cache import Cache
from krepro.common.digests import digest_of, source_digest
from krepro.lint.process import CheckerProcess, CrashedError
from krepro.lint.violation import Kind, Place, Violation, not_checked
from krepro.storage.files import cache_folder
from krepro.toolchain.llvm_wheel import DISASSEMBLER, find_disassembler, find_llvm

_Label = TypeVar("_Label")
_WAITING_PER_JOB = 8  # Each waiting object is in memory.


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
    content = Cache(cache_folder()).get("lint", _cache_key(request))
    if content is None:
        return None
    violations = []
    for fields in json.loads(content):
        stored = Violation(*fields)
        place, cause = (Place(*pair) if pair else None for pair in (stored.place, stored.cause))
        violations.append(stored._replace(kind=Kind(stored.kind), place=place, cause=cause))
    return Result(violations, is_cached=True)


def check_all(
    items: Iterable[tuple[_Label, Request | Result]], jobs: int | None
) -> Iterator[tuple[_Label, Result]]:
    """Yield each item's label with its result, in order. An item may bring its result with it."""
    jobs = jobs or len(os.sched_getaffinity(0))
    processes = [CheckerProcess(find_llvm() or "") for _ in range(jobs)]
    # The process that was used last has seen the most similar code, and the others may never start.
    idle: queue.LifoQueue[CheckerProcess] = queue.LifoQueue()
    for process in processes:
        idle.put(process)

    def result_of(work: Request | Result) -> Result:
        if isinstance(work, Result):
            return work
        process = idle.get()
        try:
            return load_cached(work) or _check(process, work)
        finally:
            idle.put(process)

    pool = ThreadPoolExecutor(jobs)
    waiting: deque[tuple[_Label, Future[Result]]] = deque()
    try:
        for label, work in items:
            waiting.append((label, pool.submit(result_of, work)))
            while waiting and (len(waiting) > _WAITING_PER_JOB * jobs or waiting[0][1].done()):
                label, future = waiting.popleft()
                yield label, future.result()
        for label, future in waiting:
            yield label, future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for process in processes:
            process.close()


def _check(process: CheckerProcess, request: Request) -> Result:
    """Check an object, and cache the result unless it depends on this machine."""
    if find_llvm() is None:
        cause = f"the package {DISASSEMBLER} is not installed beside krepro"
        repair = "run this on x86-64 Linux, with a full install of krepro"
        return Result([not_checked("no-disassembler", cause)._replace(repair=repair)])
    try:
        violations = process.check(request.content, request.threads)
    except CrashedError as error:
        return Result([not_checked("crash", f"the process that decodes it ended early ({error})")])
    Cache(cache_folder()).put("lint", _cache_key(request), json.dumps(violations).encode())
    return Result(violations)


def _cache_key(request: Request) -> str:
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
