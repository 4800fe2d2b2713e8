"""How fast the audit and a trace are."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import CHECKOUT, Result, clone, medians, require_built, run
from krepro.common.digests import sha256
from krepro.model.workspace import Workspace

COMMITS = 1000


def audit(scratch: Path) -> Iterator[Result]:
    """The audit of the built catalog, against sha256sum over the same files."""
    require_built()
    workspace = Workspace(CHECKOUT)
    places = " ".join([*workspace.ops, "build/descriptors", "build/install"])
    (scratch / "files").write_text(run(f"find {places} -type f -print0", CHECKOUT))
    ours, bare = medians(
        lambda: run("krepro audit", CHECKOUT),
        lambda: run(f"xargs -0 sha256sum < '{scratch}/files'", CHECKOUT),
        rounds=9,
    )
    detail = f"{ours:.2f} s against {bare:.2f} s"
    yield Result("audit / (twice sha256sum + 1 s)", ours / (2 * bare + 1), 1, detail)


def trace(scratch: Path) -> Iterator[Result]:
    """An object of the first of 1,000 commits, each of which rewrites a whole folder's records."""
    repository = clone(scratch / "history")
    first_folder = Workspace(repository).folders()[0]
    wanted = (repository / first_folder.digests).read_text().splitlines()[-1][:64]
    add_long_history(repository)
    (elapsed,) = medians(lambda: run(f"krepro trace {wanted[:12]}", repository), rounds=5)
    yield Result(f"seconds to trace across {COMMITS:,} commits", elapsed, 2, "with no data pulled")


def add_long_history(repository: Path) -> None:
    """Check out a new branch of 1,000 commits, each of which gives one folder other digests."""
    folders = Workspace(repository).folders()
    stream = []
    for number in range(COMMITS):
        folder = folders[number % len(folders)]
        texts = {path: (repository / path).read_text() for path in (folder.digests, folder.lock)}
        for entry in json.loads(texts[folder.lock])["objects"].values():
            other = sha256(f"{number}{entry['sha256']}".encode())
            texts = {path: text.replace(entry["sha256"], other) for path, text in texts.items()}
        stream += ["commit refs/heads/long", f"committer b <b@b.invalid> {number} +0000", "data 0"]
        stream += ["from HEAD^0"] if number == 0 else []
        for path, text in texts.items():
            stream += [f"M 644 inline {path}", f"data {len(text)}", text]
    subprocess.run(
        ["git", "fast-import", "--quiet"],
        cwd=repository,
        input="\n".join(stream),
        text=True,
        check=True,
    )
    run("git checkout -q long && git gc -q", repository)
