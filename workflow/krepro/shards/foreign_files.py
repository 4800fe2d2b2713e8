"""Tell the files that krepro wrote into an output folder from foreign files.

A file is krepro's only if the ledger lists it with its digest, or if it has exactly the bytes that
krepro would write there. Any other file is foreign, and krepro never deletes it.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from krepro.model.finding import Finding
from krepro.model.repairs import command
from krepro.shards.output_folder import Ledger
from krepro.storage.files import list_files, sha256_if_present

# Maps a path, relative to the output folder, to its digest. Links and special files have None.
FilesOnDisk = Mapping[str, str | None]


def hash_files(root: Path, shard: str = "") -> FilesOnDisk:
    """Return the digests of all files in an output folder, or only of those in one shard.

    If a link or a file has the shard's name, it is the only entry.
    """
    folder = root / shard
    if shard and (folder.is_symlink() or (folder.exists() and not folder.is_dir())):
        return {shard: None}
    digests = {}
    for path, entry in list_files(folder, f"{shard}/" if shard else "").items():
        digests[path] = None if entry.is_symlink() else sha256_if_present(entry.path)
    return digests


def unlisted_files(on_disk: FilesOnDisk, ledger: Ledger) -> list[str]:
    """Return the paths that the ledger does not list with their present digests."""
    return [path for path, digest in on_disk.items() if digest not in ledger.get(path, ())]


def listed_in_shard(ledger: Ledger, shard: str) -> set[str]:
    """Return the paths that the ledger lists in a shard, relative to that shard."""
    prefix = f"{shard}/"
    return {path.removeprefix(prefix) for path in ledger if path.startswith(prefix)}


def is_as_written(root: Path, shard: str, ledger: Ledger) -> bool:
    """Return whether a shard holds exactly the files and bytes that the ledger lists."""
    on_disk = hash_files(root, shard)
    if not on_disk or unlisted_files(on_disk, ledger):
        return False
    return len(on_disk) == len(listed_in_shard(ledger, shard))


def advise_removal(findings: Iterable[Finding], foreign_paths: Collection[str]) -> list[Finding]:
    """Return the findings, with `rm` as the repair of those that are about a foreign file.

    In a user's folder, running the stage again would leave such a file where it is.
    """
    advised = []
    for finding in findings:
        if finding.path in foreign_paths:
            finding = replace(finding, repair=command("rm", "-r", "--", finding.path))
        advised.append(finding)
    return advised
