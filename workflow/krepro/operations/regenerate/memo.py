"""Find an object in the cache by its row and input files, with no worker and no tracing."""

import json

from krepro.formats.json_text import Json
from krepro.model.workspace import Workspace
from krepro.operations.verify.sources import changed_inputs
from krepro.toolchain.client import Request
from krepro.worker.cache import Cache
from krepro.worker.protocol import digest_of

_VERSIONS_KEPT = 8  # of one row's inputs, for those who switch between branches
_REMEMBERED = ("inputs", "ir_sha256", "fields", "symbol")


def recall(cache: Cache, workspace: Workspace, request: Request) -> tuple[Json, bytes] | None:
    """A worker's earlier answer and its object, if every file that it read is still the same."""
    for answer in _answers(cache, request):
        if not changed_inputs(workspace, answer["inputs"]):
            code = cache.get("code", answer["ir_sha256"])
            return None if code is None else (answer, code)
    return None


def remember(cache: Cache, request: Request, answer: Json) -> None:
    entry = {key: answer[key] for key in _REMEMBERED}
    others = [each for each in _answers(cache, request) if each["inputs"] != entry["inputs"]]
    cache.put("rows", _key(request), json.dumps([entry, *others][:_VERSIONS_KEPT]).encode())


def _answers(cache: Cache, request: Request) -> list[Json]:
    answers: list[Json] = json.loads(cache.get("rows", _key(request)) or b"[]")
    return answers


def _key(request: Request) -> str:
    recipe = request.setup.recipe
    return digest_of([recipe.compiler_identity, recipe.settings, request.folder.path, request.spec])
