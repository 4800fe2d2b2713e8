from support.kernels import OP
from support.shared_cache import rewrite, share


def test_another_machine_gets_passes_and_lint_but_no_failure(twice, tmp_path):
    folder = tmp_path / "shared"

    def check(command):
        outcome = twice.krepro(command, "--ops", "twice", "--json")
        return outcome.code, outcome.json["cached"], outcome.err.count("damaged entry")

    share(twice, folder, writes=True)
    assert check("numerics") == check("lint") == (0, 0, 0)
    (entry,) = folder.glob("v2/numerics/*/*")
    passed = entry.read_bytes()
    twice.edit(f"{OP}/reference.py", "2 * x", "3 * x")
    assert check("numerics") == (1, 0, 0)
    assert entry.read_bytes() == passed

    twice.edit(f"{OP}/reference.py", "3 * x", "2 * x")
    share(twice, folder)
    assert check("numerics") == check("lint") == (0, 1, 0)
    answer = twice.krepro("cache", "--json").json
    assert (answer["hits"], answer["shared_hits"], answer["misses"]) == (2, 2, 0)
    assert answer["kinds"]["numerics"]["shared_hits"] == 1
    assert twice.krepro("cache", "--reset", "--json").json["hits"] == 0

    share(twice, folder)
    rewrite(entry, lambda content: content.replace(b'"workgroups": 1', b'"workgroups": "1"'))
    rewrite(next(folder.glob("v2/lint/*/*")), lambda _: b'[["lint-wait", 1, 2, 3]]')
    assert check("numerics") == check("lint") == (0, 0, 1)
