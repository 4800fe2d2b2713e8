"""What the Snakefile and its rules call."""

import gc
import logging
import os
import shlex
import signal
import socket
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from krepro import bundled
from krepro.cli.jobs import print_report
from krepro.cli.main import guarded
from krepro.cli.output import print_displaced
from krepro.common.cache import Cache
from krepro.errors import KreproError
from krepro.model.params import split_names
from krepro.model.schema import suggest
from krepro.model.workspace import Workspace
from krepro.operations.regenerate.batches import batches_of
from krepro.operations.regenerate.plan import Plan, plan
from krepro.operations.regenerate.record import record
from krepro.operations.regenerate.run import RUNS, Run, Work
from krepro.operations.regenerate.swap import exclusive
from krepro.reports.wording import plural, printable
from krepro.storage.files import cache_folder

RULES = bundled.ROOT / "workflow/rules"
_CONFIG_KEYS = ("ops", "targets", "fresh")


class Pipeline:
    """One invocation of Snakemake. It plans only when asked, as a cluster's jobs load it too."""

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        gc.freeze()  # Snakemake's imports leave enough objects to make each collection slow
        self._workflow, self._config = workflow, config
        self._work: Work | None = None
        self._is_planned = self._is_empty = False
        self.run = f"{RUNS}/{os.urandom(6).hex()}"
        self._run = Run(Path(self.run))
        # Rules and DVC's stages must find this installation, whether or not it is activated.
        os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        os.environ["DVC_NO_ANALYTICS"] = "1"
        if not (workflow.dryrun or workflow.output_settings.verbose):
            # Keeps the summary last. Snakemake's `--quiet all` would hide its errors too.
            logging.getLogger("snakemake.logging").addFilter(_is_news)

    def regenerated(self, _wildcards: object) -> list[str]:
        """The file that a regeneration ends with, or nothing if every folder is current."""
        if not self._is_planned:
            self._is_planned = True
            _or_exit(self._plan)
        return [f"{self.run}/recorded"] if self._work else []

    def batches(self, _wildcards: object) -> list[str]:
        count = len(self._work.batches) if self._work else 0
        return [f"{self.run}/batch-{number}" for number in range(count)]

    def narrowing(self, _wildcards: object) -> str:
        """`ops=` and `targets=`, as flags of `krepro`."""
        named = [(key, self._names(key)) for key in ("ops", "targets")]
        return shlex.join(f"--{key}={','.join(names)}" for key, names in named if names)

    def final_stages(self, _wildcards: object) -> str:
        if self._is_empty:
            return (
                "echo 'There is no op yet. Add a folder with an op.yaml under flydsl/ or rocke/.'"
            )
        return "dvc --wait-for-lock repro"

    def begin(self) -> None:
        # Snakemake's own handler can hang. Dying at once is safe, and the jobs follow.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if work := self._work:
            _or_exit(lambda: self._run.begin(work))

    def end(self) -> None:
        self._run.end()

    def _names(self, key: str) -> list[str]:
        value = self._config.get(key) or []
        return split_names(" ".join(map(str, value if isinstance(value, list) else [value])))

    def _plan(self) -> None:
        started = time.time()
        for key in self._config.keys() - set(_CONFIG_KEYS):
            raise KreproError(f"--config: unknown key {key!r}; {suggest(key, _CONFIG_KEYS)}")
        fresh = str(self._config.get("fresh", False)).lower()
        if fresh not in ("true", "false", "1", "0"):
            raise KreproError(f"--config: fresh must be true or false, not {fresh!r}")
        is_fresh = fresh in ("true", "1")

        def planned() -> tuple[Workspace, Plan]:
            workspace = Workspace(Path.cwd())
            return workspace, plan(
                workspace,
                self._names("ops"),
                self._names("targets"),
                fresh=is_fresh,
                verdicts=Cache(cache_folder()),
            )

        if self._workflow.dryrun:
            workspace, result = planned()
        else:
            with exclusive(Path.cwd()) as displaced:
                print_displaced(displaced)
                workspace, result = planned()
        self._explain(result)
        self._is_empty = not workspace.ops
        if not result.has_work:
            if not self._workflow.dryrun:
                print_report(record(workspace, result, ()), started)
            return
        limits = self._workflow.resource_settings
        cores = (limits.cores if self._workflow.local_exec else limits.nodes) or 1
        batches = batches_of(result, cores)
        self._work = Work(
            workspace, result, batches, cache_folder(), is_fresh, socket.gethostname(), started
        )

    def _explain(self, result: Plan) -> None:
        lines = []
        for reason in result.reasons:
            if reason.code != "data-not-pulled":
                lines.append(f"{reason.path}: {reason.message}")
            elif reason.repair.startswith("dvc pull"):
                lines.append(
                    f"{reason.path}: has no data; `{reason.repair}` would do without compiling"
                )
            else:
                lines.append(f"{reason.path}: has no data")
        if result.has_work or self._workflow.dryrun:
            lines.append(
                f"{plural(len(result.requests), 'object')} to build, {result.unchanged} unchanged"
            )
            print(printable("\n".join(lines)), file=sys.stderr, flush=True)


def _is_news(entry: logging.LogRecord) -> bool:
    return entry.levelno >= logging.WARNING or "SLURM" in entry.getMessage()


def _or_exit(action: Callable[[], object]) -> None:
    """Snakemake wraps any exception in a traceback, even SystemExit."""

    def attempt() -> int:
        action()
        return 0

    if code := guarded(attempt):
        os._exit(code)
