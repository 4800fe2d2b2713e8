"""Get the bytes of objects that any commit records: from this machine, a remote or a rebuild."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from krepro.common.digests import sha256
from krepro.common.responses import Compiled
from krepro.errors import KreproError
from krepro.formats import pointer
from krepro.model.repairs import Advice
from krepro.provenance.commit_choice import copy_best_commit
from krepro.provenance.recompile import CompileConditions, recompile
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit
from krepro.storage import unpublished
from krepro.storage.remote import download_files, open_remote
from krepro.workspace.stored_objects import prepare_dvc_project, read_from_folder


@dataclass(frozen=True)
class Unavailable:
    """The reason why an object's bytes cannot be had."""

    hit: Hit
    cause: str

    @property
    def repair(self) -> Advice:
        """The way to make the object available."""
        revision = f" --rev {self.hit.commit}" if self.hit.commit else ""
        return Advice(f"run `krepro publish{revision}` in a clone that still has it")


class PastObjects:
    """A source of recorded objects. It changes nothing in the workspace."""

    def __init__(self, history: History, conditions: CompileConditions) -> None:
        self._history = history
        self._conditions = conditions
        self._unreachable: set[str] = set()  # the remotes that have failed, and are not asked again

    def fetch(self, hits: Sequence[Hit]) -> Iterator[tuple[Hit, bytes | Unavailable]]:
        """Yield each object with its bytes. All of them must be of one folder in one commit."""
        workspace = self._history.workspace
        missing = []
        for hit in hits:
            digest = hit.built.sha256
            content = read_from_folder(workspace, hit.folder, hit.built.file, digest)
            content = content or unpublished.read_copy(workspace.root, digest)
            if content:
                yield hit, content
            else:
                missing.append(hit)
        if not missing:
            return

        contents: dict[str, bytes | Unavailable] = dict(self._from_dvc(missing))
        contents |= self._rebuild([hit for hit in missing if hit.built.file not in contents])
        for hit in missing:
            yield hit, contents[hit.built.file]

    def _from_dvc(self, hits: Sequence[Hit]) -> dict[str, bytes]:
        """Return the objects that DVC's cache or the folder's remote has, by file name."""
        first = hits[0]
        try:
            tracked = pointer.read(self._history.read(first.commit, first.folder.pointer) or b"")
            dvc = prepare_dvc_project(self._history.workspace)
            name = dvc.remote_name(tracked)
        except KreproError:
            return {}
        files = {}
        wanted = {}
        for hit in hits:
            file, digest = hit.built.file, hit.built.sha256
            if content := dvc.find_local_file(tracked, file, digest, search=False):
                files[file] = content
            else:
                wanted[file] = digest
        if wanted and name not in self._unreachable:
            try:
                files |= download_files(open_remote(dvc, name), tracked, wanted)
            except (KreproError, OSError):
                # A rebuild gives the same bytes, or the reason why not.
                self._unreachable.add(name)
        return files

    def _rebuild(self, hits: Sequence[Hit]) -> dict[str, bytes | Unavailable]:
        """Compile the objects again, and return each one's bytes or failure by file name."""
        nowhere = "it is neither on this machine nor on a remote that could be read"
        results: dict[str, bytes | Unavailable] = {}
        for hit in hits:
            obstacle = "a rebuild gives other bytes" if hit.has_source else "it has no source"
            results[hit.built.file] = Unavailable(hit, f"{nowhere}, and {obstacle}")
        buildable = [hit for hit in hits if hit.has_source]
        if not buildable:
            return results

        try:
            with copy_best_commit(self._history, buildable, whole_folders=False) as (copy, choice):
                for hit, outcome in recompile(copy, choice.hits, self._conditions):
                    if not isinstance(outcome, Compiled):
                        cause = f"{nowhere}, and it does not compile: {outcome.cause}"
                        results[hit.built.file] = Unavailable(hit, cause)
                    elif outcome.code and sha256(outcome.code) == hit.built.sha256:
                        results[hit.built.file] = outcome.code
        except KreproError as error:
            for hit in buildable:
                results[hit.built.file] = Unavailable(
                    hit, f"{nowhere}, and cannot be rebuilt ({error})"
                )
        return results
