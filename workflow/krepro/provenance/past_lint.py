"""Lint the objects of earlier commits, and say which releases shipped each fault."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from krepro.errors import KreproError
from krepro.lint.recorded import Subject, Tally
from krepro.lint.runs import Request, Result, check_all, fetch_shared, load_cached
from krepro.lint.summary import LintSummary
from krepro.lint.violation import not_checked
from krepro.model.filters import EVERYTHING, Filters
from krepro.model.finding import Shipment
from krepro.model.folder import Folder
from krepro.model.lint_acceptance import Acceptance
from krepro.model.progress import Progress
from krepro.model.workspace import Workspace
from krepro.provenance.past_objects import PastObjects, Unavailable
from krepro.provenance.recompile import CompileConditions
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit, Search
from krepro.storage.graph import Graph


@dataclass(frozen=True)
class Revisions:
    """The commits whose objects are to be checked."""

    revision: str | None  # a commit, or a range for the objects that it adds; None is every branch
    with_history: bool  # whether the objects of their ancestors count too


def lint_revisions(
    workspace: Workspace,
    revisions: Revisions,
    filters: Filters,
    conditions: CompileConditions,
    progress: Progress,
) -> LintSummary:
    """Check each selected object that the revisions record."""
    history = History(workspace)
    hits = _select(history, revisions, filters)
    shipments = _Shipments(history)
    tally = Tally(len(hits), progress)
    for (hit, subject), result in check_all(_fetch(history, hits, conditions), conditions.jobs):
        tally.add(subject, result, shipments.of(hit) if result.violations else None)
    return tally.finish()


def _select(history: History, revisions: Revisions, filters: Filters) -> list[Hit]:
    """Return the selected objects. Only a range may have none, since it may add none."""
    base, tip = history.resolve_range(revisions.revision) if revisions.revision else (None, None)
    if revisions.with_history:
        graph = Graph(history.workspace.root)
        commits = graph.ancestors(tip) if tip else None
        hits = Search(history, None, EVERYTHING).every_version(commits)
    else:
        hits = _recorded_at(history, tip)

    folders = {hit.folder for hit in hits}
    filters.require_known(folders)
    filters.require_known_names({_name(hit) for hit in hits})
    filters = filters.with_serving_targets(folders)
    selected = []
    for hit in hits:
        is_selected = filters.includes(hit.folder) and filters.includes_name(_name(hit))
        if is_selected and filters.includes_producer(hit.lock.recipe.producer):
            selected.append(hit)
    if not selected:
        where = revisions.revision or "the history"
        raise KreproError(
            f"{where} records no such object; choose another revision, or select more"
        )

    if base:
        known = {
            (hit.folder, hit.built.sha256) for hit in Search(history, base, EVERYTHING).present
        }
        selected = [hit for hit in selected if (hit.folder, hit.built.sha256) not in known]
    return selected


def _recorded_at(history: History, commit: str | None) -> list[Hit]:
    """Return every object of a commit. A lock that cannot be read is an error, and is not skipped."""
    hits = []
    for folder in history.folders(commit):
        if lock := history.lock(commit, folder):
            hits += [Hit(folder, built, lock, commit) for built in lock.objects.values()]
    return hits


def _name(hit: Hit) -> str:
    return hit.built.name.removesuffix(".hsaco")


def _fetch(
    history: History, hits: list[Hit], conditions: CompileConditions
) -> Iterator[tuple[tuple[Hit, Subject], Request | Result]]:
    """Yield each object with its cached result, or else with a request that has its bytes."""

    def version(hit: Hit) -> tuple[str, str, str]:
        return hit.folder.target, hit.folder.op_path, hit.commit or ""

    fetch_shared(subject_of(history, hit).request() for hit in hits)
    source = PastObjects(history, conditions)
    for _, group in itertools.groupby(sorted(hits, key=version), version):
        uncached = []
        for hit in group:
            subject = subject_of(history, hit)
            if cached := load_cached(subject.request()):
                yield (hit, subject), cached
            else:
                uncached.append(hit)
        for hit, content in source.fetch(uncached):
            subject = subject_of(history, hit)
            if isinstance(content, Unavailable):
                missing = not_checked("missing", content.cause)._replace(repair=str(content.repair))
                yield (hit, subject), Result([missing])
            else:
                yield (hit, subject), subject.request(content)


def subject_of(history: History, hit: Hit) -> Subject:
    """Return a past object with the acceptances of its own commit and of today's op.yaml."""
    acceptances: list[Acceptance] = []
    for commit in (hit.commit, None):
        if op := history.op(commit, hit.folder.op_path):
            acceptances += op.lint_acceptances
    return Subject(hit.folder, hit.built, hit.lock, acceptances)


class _Shipments:
    """A lookup of the tags that hold an object."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._digest_file = functools.lru_cache(maxsize=1024)(self._read_digest_file)

    @functools.cached_property
    def _tags(self) -> dict[str, str]:
        return Graph(self._history.workspace.root).tags()

    def of(self, hit: Hit) -> Shipment:
        """Return where in history an object is."""
        assert hit.commit is not None
        line = f"{hit.built.sha256}  {hit.folder.target}/{hit.built.file}".encode()
        tags = [
            tag
            for tag, commit in self._tags.items()
            if line in self._digest_file(commit, hit.folder)
        ]
        is_current = line in self._digest_file(None, hit.folder)
        return Shipment(hit.built.sha256, hit.commit, tuple(tags), is_current)

    def _read_digest_file(self, commit: str | None, folder: Folder) -> frozenset[bytes]:
        return frozenset((self._history.read(commit, folder.digests) or b"").splitlines())
