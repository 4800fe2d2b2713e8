from krepro.regen.run_folder import LOGS, RUNS, Run


def test_a_run_removes_dead_runs_and_old_logs_but_nothing_else(empty):
    names = [f"20260101-0000{number:02}-00000000" for number in range(25)]
    alive = Run(empty.root, names[0])
    alive.begin()
    for name in (*names, "notes"):
        empty.write(f"{LOGS}/{name}/record.log", "")
        empty.write(f"{RUNS}/{name}/work", "")

    new = Run(empty.root, "20260102-000000-00000000")
    new.begin()
    new.end()
    assert {path.name for path in (empty / RUNS).iterdir()} == {names[0], "notes", "sweep.lock"}
    assert {path.name for path in (empty / LOGS).iterdir()} == {names[0], *names[5:], "notes"}
    alive.end()
