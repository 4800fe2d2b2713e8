"""Find an object in the cache by its row and input files, with no worker and no tracing."""

import json

from krepro.common import Json, inputs
from krepro.common.cache import Cache, code_key
from krepro.common.digests import digest_of
from krepro.model.workspace import Workspace
from krepro.toolchain.client import Request

_VERSIONS_KEPT = 8  # of one row's inputs, for those who switch between branches
_REMEMBERED = ("seen", "gap", "ir_sha256", "row", "fields", "symbol")


def recall(cache: Cache, workspace: Workspace, request: Request) -> tuple[Json, bytes] | None:
    """A worker's earlier answer and its object, if all that it saw is still the same."""
    for answer in _answers(cache, request):
        if not workspace.changes(inputs.from_json(answer["seen"])):
            code = cache.get("code", code_key(answer["ir_sha256"]))
            return None if code is None else (answer, code)
    return None


def remember(cache: Cache, request: Request, answer: Json) -> None:
    """Only for an answer whose inputs are all known."""
    entry = {key: answer[key] for key in _REMEMBERED}
    others = [each for each in _answers(cache, request) if each["seen"] != entry["seen"]]
    cache.put("rows", _key(request), json.dumps([entry, *others][:_VERSIONS_KEPT]).encode())


def _answers(cache: Cache, request: Request) -> list[Json]:
    answers: list[Json] = json.loads(cache.get("rows", _key(request)) or b"[]")
    return answers


def _key(request: Request) -> str:
    recipe = request.setup.recipe
    row = [request.folder.path, request.spec, request.cells]
    return digest_of(["observed", recipe.compiler_identity, recipe.settings, *row])
