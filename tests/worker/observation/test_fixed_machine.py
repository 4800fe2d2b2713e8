"""Check that every compile sees the same machine."""

import os

from support.tiny import add_builder, cold_objects, objects

QUESTIONS = {
    "clock": "time.time_ns(), datetime.datetime.now(), time.perf_counter()",
    "randomness": "os.urandom(8), random.random(), uuid.uuid4(), open('/dev/urandom', 'rb').read(8)",
    "process": "os.getpid(), os.getppid()",
    "metadata": "tuple(os.stat(__file__))",
}
IMPORTS = "import datetime, os, platform, random, socket, time, uuid, zlib\n"


def test_the_clock_randomness_process_ids_and_metadata_are_fixed(empty, tmp_path, toolchain):
    for name, request in QUESTIONS.items():
        add_builder(
            empty, f"rocke/{name}", f"{IMPORTS}return zlib.crc32(repr(({request})).encode()) >> 8"
        )
    empty.regenerate()
    os.utime(empty / "rocke/metadata/kernel.py", (5, 5))
    (empty / "rocke/metadata/kernel.py").chmod(0o600)
    assert objects(empty) == cold_objects(empty, tmp_path / "cold")


def test_the_machine_has_one_name_one_core_and_one_date(empty, toolchain):
    answers = "platform.node(), len(os.sched_getaffinity(0)), datetime.date.today().year"
    add_builder(empty, "rocke/k", f"{IMPORTS}raise ValueError(({answers}))")
    assert "('krepro', 1, 2000)" in empty.compile()["k1"].cause


def test_there_is_no_network(empty, toolchain):
    add_builder(empty, "rocke/k", f"{IMPORTS}socket.socket()")
    assert "a compile has no network" in empty.compile()["k1"].cause


def test_forks_have_their_own_ids_and_wait_for_each_other(empty, toolchain):
    body = (
        "import multiprocessing as mp\n"
        "done, seen = mp.Event(), mp.Value('i')\n"
        "def work():\n    time.sleep(0.1)\n    seen.value = os.getpid()\n    done.set()\n"
        "mp.Process(target=work).start()\n"
        "os.kill(os.getpid(), 0)\n"
        "assert done.wait(60) and not mp.Event().wait(0.01) and seen.value != os.getpid()\n"
        "return seen.value"
    )
    add_builder(empty, "rocke/k", IMPORTS + body)
    empty.regenerate()
    empty.commit()
    assert empty.krepro("rebuild", "k1").code == 0
