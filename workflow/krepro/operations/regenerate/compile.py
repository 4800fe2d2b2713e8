"""Vet rows and compile objects. Nothing here touches a tracked folder."""

import base64
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from krepro.common import Json, inputs
from krepro.common.cache import Cache, code_key
from krepro.common.digests import sha256
from krepro.common.inputs import Gap
from krepro.errors import FormatError
from krepro.formats import code_object
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject
from krepro.model.workspace import Workspace
from krepro.operations.regenerate import memo, pins
from krepro.operations.regenerate.plan import FolderPlan, Plan
from krepro.storage.files import list_files, write_atomically
from krepro.toolchain.client import Request, Worker
from krepro.toolchain.setup import require_pinned


@dataclass(frozen=True)
class Made:
    folder: Folder
    built: BuiltObject
    code: bytes
    compiled: bool  # code generation ran, as opposed to a cache or the folder serving it
    warnings: Sequence[str]


@dataclass(frozen=True)
class Failure:
    folder: Folder
    name: str
    row: str
    cause: str
    log: str

    def to_json(self) -> Json:
        return {"object": f"{self.folder.path}/{self.name}"} | {
            key: getattr(self, key) for key in ("row", "cause", "log")
        }


class Compilation:
    def __init__(
        self, workspace: Workspace, plan: Plan, scratch: Path, cache: Path | None, *, fresh: bool
    ) -> None:
        self._workspace, self._fresh = workspace, fresh
        self._cache = Cache(cache)
        self._worker = Worker(workspace.root, scratch, None if fresh else cache)
        self._folders = {each.state.folder: each for each in plan.folders}
        self._rows = {
            (folder, instance.name): instance
            for folder, each in self._folders.items()
            for instance in each.op.instances_for(folder.target)
        }

    def vet(self, requests: Sequence[Request]) -> list[Failure]:
        """Refuse a changed toolchain, and any row that its own op refuses, before all compiles."""
        with ThreadPoolExecutor(1) as pool:
            pinned = pool.submit(require_pinned, [request.setup for request in requests])
            try:
                unknown = [request for request in requests if self._recall(request) is None]
                answers = list(self._worker.run("vet", unknown))
            finally:
                pinned.result()  # the better explanation of whatever else went wrong
        return [self._failure(request, answer) for request, answer in answers if "error" in answer]

    def compile(self, requests: Sequence[Request]) -> Iterator[Made | Failure]:
        unknown = []
        for request in requests:
            recalled = self._recall(request)
            if recalled is None:
                unknown.append(request)
            else:
                yield self._choose(request, *recalled)
        for request, answer in self._worker.run("compile", unknown):
            yield (
                self._failure(request, answer)
                if "error" in answer
                else self._accept(request, answer)
            )

    def _recall(self, request: Request) -> tuple[Json, bytes] | None:
        is_suspect = self._fresh or request.name in self._folders[request.folder].state.data.unfit
        return None if is_suspect else memo.recall(self._cache, self._workspace, request)

    def _accept(self, request: Request, answer: Json) -> Made | Failure:
        code = base64.b64decode(answer["code"]) if "code" in answer else None
        if answer["gap"] is None:
            if self._fresh and code is not None:
                self._cache.put("code", code_key(answer["ir_sha256"]), code)
            memo.remember(self._cache, request, answer)
        return self._choose(request, answer, code)

    def _choose(self, request: Request, answer: Json, code: bytes | None) -> Made | Failure:
        """The stored or the pinned bytes stay, if they are those of the same sources."""
        each = self._folders[request.folder]
        stored = each.reusable.get(request.name)
        has_same_ir = stored is not None and stored.ir_sha256 == answer["ir_sha256"]
        if stored and has_same_ir and (code is None or answer["gap"] is None):
            code = each.stored_bytes(self._workspace, stored)
        assert code is not None
        made = self._examine(request, answer, code)
        pin = each.op.pinned.get((request.folder.target, request.name))
        if isinstance(made, Failure) or pin is None or pin.sha256 == made.built.sha256:
            return made
        where = (self._workspace, each.op, request.folder)
        if not pins.still_holds(*where, request.setup.recipe, made.built):
            return made
        return self._examine(request, answer, pins.stored_bytes(*where, request.name))

    def _examine(self, request: Request, answer: Json, code: bytes) -> Made | Failure:
        each: FolderPlan = self._folders[request.folder]
        instance = self._rows[request.folder, request.name]
        try:
            parsed = code_object.read(code)
            faults = list(
                each.op.contract.breaches(parsed, request.folder.target, answer["symbol"])
            )
        except FormatError as error:
            faults = [f"the compiler's output {error}"]
        if faults:
            return self._failure(request, {"error": "; ".join(faults)})
        built = BuiltObject(
            name=instance.name,
            file=instance.file,
            sha256=sha256(code),
            size=len(code),
            priority=instance.priority,
            spec=answer["row"],
            knobs=answer["fields"],
            ir_sha256=answer["ir_sha256"],
            inputs=inputs.from_json(answer["seen"]),
            kernels=each.op.contract.ordered_kernels(parsed, answer["symbol"]),
            gap=answer["gap"] and Gap(answer["gap"]),
        )
        return Made(request.folder, built, code, "compiled" in answer, answer.get("warnings", ()))

    def _failure(self, request: Request, answer: Json) -> Failure:
        row = self._rows[request.folder, request.name].place
        cause = f"refused: {answer['error']}" if answer.get("refused") else answer["error"]
        for name in list_files(self._workspace.root / request.folder.path):
            if f"{request.folder.target}/{name}" in cause and "target's folder" not in cause:
                cause += (
                    f"; a compile does not see into a target's folder, so move {name} out of it"
                )
        log = f"build/logs/{request.label}.log"
        text = f"object: {request.label}\nrow: {row}\nspec: {request.spec}\ncause: {cause}\n\n"
        write_atomically(self._workspace.root / log, (text + answer.get("output", "")).encode())
        return Failure(request.folder, request.name, row, cause, log)
