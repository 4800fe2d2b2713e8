"""Check recorded objects against their ops' references, on the CPU."""

import functools
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import krepro
from krepro.common import Json, inputs
from krepro.common.cache import Cache
from krepro.common.digests import digest_of, source_digest
from krepro.model.finding import Finding, errors_in
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.operations.regenerate.batches import run_in_parallel
from krepro.operations.survey.folders import survey
from krepro.storage.files import cache_folder, write_atomically
from krepro.toolchain.client import Request, scratch_worker
from krepro.toolchain.setup import require_pinned, setup_for

_ADD_REFERENCE = "add `reference: reference.py` to op.yaml"


@dataclass
class Numerics:
    passed: int = 0
    cached: int = 0  # of those that passed
    cases: int = 0
    sampled: list[str] = field(default_factory=list)  # objects of which not every workgroup ran
    findings: list[Finding] = field(default_factory=list)


def check_numerics(
    workspace: Workspace,
    ops: Iterable[str] = (),
    targets: Iterable[str] = (),
    progress: Callable[[str], None] = lambda line: None,
) -> Numerics:
    result, cache = Numerics(), Cache(cache_folder())
    requests = _requests(workspace, workspace.narrow(workspace.folders(), ops, targets), result)
    if not requests and not errors_in(result.findings):
        message = "no selected op names a reference"
        result.findings.append(Finding("nothing-to-check", "params.yaml", message, _ADD_REFERENCE))
    unknown = []
    for request in requests:
        answer = json.loads(cache.get("numerics", _key(request)) or b"null")
        if answer and not workspace.changes(inputs.from_json(answer["seen"])):
            result.cached += 1
            _judge(workspace, request, answer, result)
        else:
            unknown.append(request)
    require_pinned(request.setup for request in unknown)
    with scratch_worker(workspace.root) as worker:
        answers = run_in_parallel(worker, "numerics", unknown)
        for number, (request, answer) in enumerate(answers, start=1):
            verdict = _judge(workspace, request, answer, result)
            if verdict != "FAILED" and answer["gap"] is None:
                cache.put("numerics", _key(request), json.dumps(answer).encode())
            progress(f"[{number}/{len(unknown)}] {verdict} {request.label}")
    result.sampled.sort()
    result.findings.sort(key=lambda finding: finding.path)
    return result


def _requests(workspace: Workspace, folders: list[Folder], result: Numerics) -> list[Request]:
    requests = []
    for path in dict.fromkeys(folder.op_path for folder in folders):
        op = workspace.ops[path]
        if op.reference is None:
            message = "names no reference, so its numbers are unchecked"
            result.findings.append(
                Finding("no-reference", op.file, message, _ADD_REFERENCE, "warning")
            )
            continue
        setup = setup_for(workspace, op)
        for folder in (folder for folder in folders if folder.op_path == path):
            state = survey(workspace, folder, with_data=False)
            result.findings += state.findings
            requests += [
                Request(
                    folder, name, built.spec, setup, _facts(op, folder, built), is_recorded=True
                )
                for name, built in state.current.items()
            ]
    return requests


def _facts(op: Op, folder: Folder, built: BuiltObject) -> Json:
    kernels = [
        {
            "symbol": kernel.symbol,
            "arguments": [argument[:3] for argument in kernel.arguments],
            "kernarg_segment_size": kernel.kernarg_segment_size,
            "block": kernel.block,
            "wave_size": kernel.wave_size,
        }
        for kernel in built.kernels
    ]
    pinned = {"ir_sha256": built.ir_sha256} if op.is_pinned(folder.target, built) else {}
    return {"reference": op.reference, "sha256": built.sha256, "kernels": kernels, **pinned}


@functools.cache
def _runner_version() -> str:
    package = Path(krepro.__file__).parent
    sources = [*(package / "numerics").glob("*.[cp]*"), package / "authoring/numerics.py"]
    return digest_of(sorted(source_digest(source.read_bytes()) for source in sources))


def _key(request: Request) -> str:
    identity = request.setup.recipe.compiler_identity
    row = [request.folder.path, request.setup.recipe.settings, request.spec, request.stored]
    return digest_of([_runner_version(), identity, *row])


def _judge(workspace: Workspace, request: Request, answer: Json, result: Numerics) -> str:
    folder = request.folder
    rerun = f"krepro numerics --ops {folder.op_name} --targets {folder.target}"
    faults = []
    if "differs" in answer:
        message = f"lowers to {answer['differs']} now, so its IR is not that of the stored object"
        faults.append(("numerics-other-object", message, f"{folder.regen_command} fresh=true"))
    for outcome in answer.get("cases", [answer]):
        case = f"case {outcome['name']!r}: " if "name" in outcome else ""
        if "cannot_run" in outcome:
            message = f"{case}cannot run on the CPU: {outcome['cannot_run']}"
            faults.append(("numerics-cannot-run", message, "check this kernel on a GPU instead"))
        elif "error" in outcome:
            repair = f"mend the kernel or its reference, regenerate, and run `{rerun}`"
            faults.append(("numerics-failed", case + outcome["error"], repair))
    if answer.get("output"):
        write_atomically(
            workspace.root / f"build/logs/{request.label}.log", answer["output"].encode()
        )
    path = f"{request.label}.hsaco"
    result.findings += [Finding(code, path, message, repair) for code, message, repair in faults]
    if faults:
        return "FAILED"
    result.passed += 1
    result.cases += len(answer["cases"])
    ran, total = (
        sum(case[key] for case in answer["cases"]) for key in ("workgroups_run", "workgroups")
    )
    if ran < total:
        result.sampled.append(request.label)
    return "passed" if ran == total else f"passed ({ran} of {total} workgroups sampled)"
