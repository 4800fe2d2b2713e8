"""Say which instruction and which source lines an address stands for, for `krepro trace --pc`."""

from collections.abc import Sequence
from dataclasses import dataclass

from krepro.disassembly import addresses
from krepro.disassembly.addresses import Located
from krepro.errors import CheckFailedError, CouldNotCheckError, FormatError, KreproError
from krepro.formats import bundle
from krepro.model.finding import SourceLine
from krepro.model.workspace import Workspace
from krepro.provenance.artifact import Query, explain_not_found, identify, require_no_container
from krepro.provenance.past_objects import PastObjects, Unavailable
from krepro.provenance.recompile import CompileConditions
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit
from krepro.provenance.source_lines import Lookup, find_origins
from krepro.toolchain.llvm_process import LlvmProcess


@dataclass(frozen=True)
class Answer:
    """What is known of one address."""

    asked: str
    located: Located | None = None
    lines: tuple[SourceLine, ...] = ()  # its own, and then those of the calls that were inlined
    problem: str | None = None  # why it has no instruction, or no lines


@dataclass(frozen=True)
class AddressTrace:
    """An object, and the answer for each of the addresses."""

    hit: Hit
    answers: list[Answer]


def trace_addresses(
    workspace: Workspace, query: Query, texts: Sequence[str], conditions: CompileConditions
) -> AddressTrace:
    """Look up addresses in the one object that a query names."""
    texts = list(map(addresses.validate, texts))
    history = History(workspace)
    hit, content = _find_object(history, query, conditions)
    variants = bundle.device_objects(content)
    if len(variants) > 1:
        raise KreproError(
            f"{hit.path}: has no source, and bundles {len(variants)} variants with addresses of their own"
        )
    try:
        with LlvmProcess() as process:
            found = addresses.locate(process, variants[0], texts)
    except FormatError as error:
        raise FormatError(f"{hit.path}: {error}") from None

    starts = {located.address for located in found if isinstance(located, Located)}
    origins = (
        find_origins(history, [Lookup(hit, content, starts)], conditions)[hit.path]
        if starts
        else {}
    )
    answers = []
    for text, located in zip(texts, found, strict=True):
        if isinstance(located, Located):
            origin = origins[located.address]
            answers.append(Answer(text, located, origin.lines, origin.problem))
        else:
            answers.append(Answer(text, problem=located))
    return AddressTrace(hit, answers)


def _find_object(
    history: History, query: Query, conditions: CompileConditions
) -> tuple[Hit, bytes]:
    artifact = identify(history, query)
    require_no_container(artifact, query.what, "--pc")
    if not artifact.hits:
        lines = [*artifact.unknown, explain_not_found(history, query, query.what)]
        raise CheckFailedError("\n".join(lines))
    if artifact.kind != "object":
        raise KreproError(
            f"{query.what}: holds {len(artifact.hits)} objects, but --pc needs a single object; "
            f"name one, such as {artifact.hits[0].label}"
        )
    # Several ops can record the same bytes, and one with a source can say more.
    hit = max(artifact.hits, key=lambda hit: hit.has_source)
    if artifact.content:
        return hit, artifact.content
    ((_, content),) = PastObjects(history, conditions).fetch([hit])
    if isinstance(content, Unavailable):
        raise CouldNotCheckError(f"{hit.path}: {content.cause}; {content.repair}")
    return hit, content
