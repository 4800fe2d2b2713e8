"""The two caches together, with a folder as the shared one."""

import os
import resource
import signal
import stat
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard

from krepro.common.cache import Cache, entry_path
from krepro.common.digests import sha256
from krepro.storage.cache import counters, entries, shared
from krepro.storage.cache.bundles import split
from krepro.storage.cache.counters import Event
from krepro.storage.cache.entries import Version
from krepro.storage.cache.results import Kind, Query, ResultCache
from krepro.storage.cache.settings import SharedSettings
from support.shared_cache import rewrite

KEYS = [sha256(bytes([number])) for number in range(100)]


@pytest.fixture
def machine(tmp_path):
    """Opens the cache of the machine with this name."""

    def open_as(name, *, writes=False, notes=None):
        return ResultCache(tmp_path / name, SharedSettings(str(tmp_path / "shared"), writes, notes))

    return open_as


def put(cache, key, content):
    cache.store(Kind.LINT, key, Version(content.decode(), content), is_shareable=True)


def find(cache, keys, wanted=None):
    def read(content):
        return content if wanted in (None, content) else None

    queries = ((key, Query(Kind.LINT, key, read, read)) for key in keys)
    return [result for _, result in cache.find_all(queries)]


def read_all(path):
    return zstandard.decompress(path.read_bytes()[32:])


def close(cache):
    return cache.close(finishes_writes=True)


def test_a_shared_hit_is_copied_and_a_reader_writes_nothing(machine, tmp_path):
    writer, reader = machine("writer", writes=True), machine("reader")
    for key in KEYS[:90]:
        put(writer, key, key.encode())
    assert close(writer) is None
    before = sorted((tmp_path / "shared").rglob("*"))
    put(reader, KEYS[99], b"mine")
    expected = [key.encode() for key in KEYS[:90]] + [None] * 9 + [b"mine"]
    assert find(reader, KEYS) == expected
    assert close(reader) is None
    assert sorted((tmp_path / "shared").rglob("*")) == before
    assert find(ResultCache(tmp_path / "reader", None), KEYS) == expected
    counts = {
        event.value: count for (_, event), count in counters.read(tmp_path / "reader").items()
    }
    assert counts == {"local_hits": 1, "local_misses": 99, "shared_hits": 90, "shared_misses": 9}


def test_writers_keep_each_others_versions_and_a_stale_local_one_hides_none(machine, tmp_path):
    for name in ("one", "two"):
        writer = machine(name, writes=True)
        put(writer, KEYS[0], name.encode())
        close(writer)
    one, two = machine("one"), machine("two")
    assert find(one, KEYS[:1], b"two") == [b"two"] and find(two, KEYS[:1], b"one") == [b"one"]
    assert find(ResultCache(tmp_path / "one", None), KEYS[:1], b"one") == [b"one"]
    assert close(one) is close(two) is None


def test_bundles_spare_requests_and_single_entries_stand_in_for_them(machine, tmp_path):
    def queries(keys):
        def read_shared(content):
            return None if content == b"failure" else content

        return [Query(Kind.LINT, key, bytes, read_shared) for key in keys]

    def entries_in(name):
        return {path.name: path for path in (tmp_path / name).glob("v2/lint/*/*")}

    writer = machine("writer", writes=True)
    writer.fetch_bundles(Kind.LINT, [queries(KEYS[:99])])
    writer.store(Kind.LINT, KEYS[0], Version("", b"failure"), is_shareable=False)
    for key in KEYS[1:99]:
        put(writer, key, key.encode())
    close(writer)
    bundles = [path for key, path in entries_in("shared").items() if key not in KEYS]
    assert len(bundles) == 4 and not any(b"failure" in read_all(path) for path in bundles)

    # A new key changes one of the four bundles, and one of the others is damaged.
    kept = [path for path in bundles if path.name in split(KEYS)]
    assert len(kept) == 3
    rewrite(kept[0], lambda _: b"\x81\xa1k\x92\x01\x02")
    reader = machine("reader")
    reader.fetch_bundles(Kind.LINT, [queries(KEYS)])
    bundled = {*split(KEYS)[kept[1].name], *split(KEYS)[kept[2].name]} - {KEYS[0]}
    assert entries_in("reader").keys() == bundled
    assert find(reader, KEYS) == [None, *map(str.encode, KEYS[1:99]), None]
    assert kept[0].name in close(reader)
    assert counters.read(tmp_path / "reader")["lint", Event.SHARED_HIT] == 98


def test_writers_that_race_leave_whole_entries(machine):
    writers = [machine(name, writes=True) for name in ("one", "two")]
    for key in KEYS:
        for number, writer in enumerate(writers):
            put(writer, key, str(number).encode() * 5000)
    assert list(map(close, writers)) == [None, None]
    reader = machine("reader")
    assert set(find(reader, KEYS)) <= {b"0" * 5000, b"1" * 5000}
    assert close(reader) is None


def test_damaged_entries_are_misses_with_one_warning_and_a_writer_replaces_them(machine, tmp_path):
    folder = Cache(tmp_path / "shared")
    good = entries.pack(Version("", b"good"))
    too_large = entries.pack(Version("", bytes(entries.MAX_SHARED_BYTES)))
    values = [
        good,
        good,
        good,
        good,
        b"not zstd",
        zstandard.compress(b"\x91\x92\x01\x02"),
        too_large,
    ]
    values += [zstandard.compress(b"\x91" * 5000), good]
    paths = [folder.folder / entry_path("lint", key) for key in KEYS]
    for key, value in zip(KEYS, values, strict=False):
        folder.put("lint", key, value)
    paths[0].write_bytes(b"")
    paths[1].write_bytes(paths[1].read_bytes()[:-1])
    paths[2].write_bytes(paths[8].read_bytes())
    os.truncate(paths[3], 1 << 40)
    for path, make in zip(
        paths[9:], [os.mkfifo, os.mkdir, lambda path: path.symlink_to(path)], strict=False
    ):
        path.parent.mkdir(exist_ok=True)
        make(path)
    damaged = KEYS[:8] + KEYS[9:12]

    writer = machine("writer", writes=True)
    assert find(writer, [*damaged, KEYS[8]]) == [None] * 11 + [b"good"]
    for key in damaged:
        put(writer, key, b"new")
    assert "has a damaged entry" in close(writer)
    assert counters.read(tmp_path / "writer")["", Event.SHARED_ERROR] == 11
    reader = machine("reader")
    assert (find(reader, damaged), close(reader)) == ([b"new"] * 11, None)


def test_a_file_in_place_of_a_subfolder_costs_only_its_entries(machine, tmp_path):
    writer = machine("writer", writes=True)
    put(writer, "1" * 64, b"good")
    close(writer)
    (entry,) = (tmp_path / "shared").rglob("1" * 64)
    entry.parent.with_name("00").touch()
    reader = machine("reader")
    assert find(reader, ["0" * 64]) + find(reader, ["1" * 64]) == [None, b"good"]
    assert "has a damaged entry" in close(reader)


def test_an_entry_has_limits_of_versions_and_size(machine, tmp_path, monkeypatch):
    older = [Version(str(number), b"12345") for number in range(20)]
    assert len(entries.unpack(entries.pack(Version("3", b""), older))) == 8
    monkeypatch.setattr(entries, "MAX_CONTENT_BYTES", 12)
    assert len(entries.unpack(entries.pack(Version("new", b"1"), older))) == 3
    writer = machine("writer", writes=True)
    put(writer, KEYS[0], b"more than the limit")
    assert find(writer, KEYS[:1]) == [b"more than the limit"]
    assert close(writer) is None and not (tmp_path / "shared").exists()


def test_new_files_get_the_permissions_of_the_top_folder(machine, tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o770)
    umask = os.umask(0o077)
    try:
        writer = machine("writer", writes=True)
        put(writer, KEYS[0], b"x")
        close(writer)
    finally:
        os.umask(umask)
    modes = {stat.filemode(path.stat().st_mode) for path in (tmp_path / "shared").rglob("*")}
    assert modes == {"drwxrwx---", "-rw-rw----"}


def test_a_hung_folder_is_given_up_for_the_whole_run(machine, tmp_path, monkeypatch):
    monkeypatch.setattr(shared, "ALLOWANCE_SECONDS", 0.2)
    (tmp_path / "shared").mkdir()
    job = machine("job", notes=tmp_path / "notes")
    assert find(job, KEYS[:1]) == [None]
    job._shared._process.send_signal(signal.SIGSTOP)  # as a hung mount would stop it
    assert find(job, KEYS) == [None] * 100
    assert close(job) is None  # The warning is for Snakemake to print.
    assert "does not answer in time" in shared.notes.read_warning(tmp_path / "notes")[0]
    later_job = machine("later", writes=True, notes=tmp_path / "notes")
    put(later_job, KEYS[1], b"x")
    assert close(later_job) is None
    assert not list((tmp_path / "shared").iterdir())


def test_a_missing_or_full_folder_gives_a_warning(machine, tmp_path):
    reader = machine("reader")
    assert find(reader, KEYS[:1]) == [None] and "does not exist" in close(reader)
    writer = machine("writer", writes=True)
    assert find(writer, KEYS[:1]) == [None]
    resource.prlimit(writer._shared._process.pid, resource.RLIMIT_FSIZE, (10, 10))
    put(writer, KEYS[0], b"x")
    assert "cannot be written" in close(writer)
    assert not list((tmp_path / "shared").glob("*/*/*/*"))


def test_parallel_jobs_lose_no_count(tmp_path):
    (tmp_path / "counters.json").write_text("[[")
    one = Counter({("lint", Event.LOCAL_HIT): 1})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: counters.add(tmp_path, one), range(80)))
    assert counters.read(tmp_path) == {("lint", Event.LOCAL_HIT): 80}


def test_counts_are_saved_at_exit_when_no_thread_can_start(tmp_path, monkeypatch):
    monkeypatch.delattr("threading.Thread.start")
    counters.add(tmp_path, Counter({("lint", Event.LOCAL_HIT): 1}))
    assert counters.read(tmp_path) == {("lint", Event.LOCAL_HIT): 1}
