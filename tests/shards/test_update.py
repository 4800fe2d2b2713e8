import pytest

from krepro.common.digests import sha256
from krepro.shards.output_folder import shards_output
from krepro.shards.update import plan_update
from support import SHARDS


@pytest.mark.parametrize(
    ("root", "quarantine", "leave"),
    [(SHARDS, ["s/edited", "s/foreign"], []), ("out", ["s/edited"], ["s/foreign"])],
)
def test_a_plan_says_what_happens_to_each_file_and_changes_nothing(empty, root, quarantine, leave):
    on_disk = {
        "same": b"new",
        "outdated": b"old",
        "obsolete": b"old",
        "edited": b"?",
        "foreign": b"?",
    }
    for name, content in on_disk.items():
        empty.write(f"{root}/s/{name}", content)
    ledger = {f"s/{name}": [sha256(b"old")] for name in ("outdated", "obsolete", "edited")}
    wanted = dict.fromkeys(["same", "outdated", "edited", "missing"], b"new")

    plan = plan_update(shards_output(empty.workspace, empty / root), ledger, wanted, "s")
    assert plan.write == ["s/outdated", "s/edited", "s/missing"]
    assert (plan.keep, plan.remove) == (["s/same"], ["s/obsolete"])
    assert (plan.quarantine, plan.leave) == (quarantine, leave)
    assert empty.tree(f"{root}/s") == on_disk
