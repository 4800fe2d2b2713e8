"""Find an object in the cache by its row and its inputs, with no worker."""

from dataclasses import replace

from krepro.common.answers import FORM, Compiled, decode, encode
from krepro.common.cache import Cache, code_key
from krepro.common.digests import digest_of
from krepro.model.workspace import Workspace
from krepro.toolchain.client import Task

_VERSIONS_KEPT = 8  # of one row's inputs, for those who switch between branches


def recall(cache: Cache, workspace: Workspace, task: Task) -> Compiled | None:
    """A worker's earlier answer with its object, if all that it saw is still the same."""
    for answer in _answers(cache, task):
        if not workspace.changes(answer.observation.inputs):
            code = cache.get("code", code_key(answer.ir_sha256))
            return None if code is None else replace(answer, code=code)
    return None


def remember(cache: Cache, task: Task, answer: Compiled) -> None:
    """Keep an answer whose inputs are all known. Its object is in the cache by its IR."""
    newest = replace(answer, code=None, is_generated=False)
    others = [each for each in _answers(cache, task) if each.observation != newest.observation]
    cache.put("rows", _key(task), encode((newest, *others)[:_VERSIONS_KEPT]))


def _answers(cache: Cache, task: Task) -> tuple[Compiled, ...]:
    content = cache.get("rows", _key(task))
    answers: tuple[Compiled, ...] = decode(content) if content else ()
    return answers


def _key(task: Task) -> str:
    recipe = task.setup.recipe
    row = [task.folder.path, task.row.values, task.row.cells]
    return digest_of([FORM, recipe.compiler_identity, recipe.settings, *row])
