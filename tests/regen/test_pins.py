import shutil

import pytest

from krepro.common.digests import sha256
from krepro.errors import CheckFailedError
from support.tiny import UNSTABLE

OP = "rocke/k"
LOCK, K1 = f"{OP}/gfx942.lock.json", f"{OP}/gfx942/k1.hsaco"
RANDOM = f"VALUE = {UNSTABLE}\n"


@pytest.fixture(scope="module")
def _pinned(_tiny, tmp_path_factory):
    project = _tiny.copy(tmp_path_factory.mktemp("pinned") / "project")
    project.write(f"{OP}/factor.py", RANDOM)
    project.regenerate()
    digest = sha256((project / K1).read_bytes())
    pin = f"{{name: k1, target: gfx942, sha256: '{digest}', reason: it alternates}}"
    project.append(f"{OP}/op.yaml", f"pinned: [{pin}]\n")
    shutil.rmtree(project.cache)
    project.cache.mkdir()
    return project


def add_conflict(project):
    first, second, rest = (project / LOCK).read_text().split("\n", 2)
    project.write(LOCK, f"{first}\n<<<<<<< HEAD\n{second}\n=======\n{second}\n>>>>>>> x\n{rest}")


LOSSES = {
    "a conflict": add_conflict,
    "a conflict, and no data": lambda p: (add_conflict(p), shutil.rmtree(p / OP / "gfx942")),
    "a lock that only git has": lambda p: (p.commit(), p.sh(f"rm -r {OP}/gfx942*")),
    "only the manifest": lambda p: p.sh(f"rm -r {OP}/gfx942.* .dvc/cache"),
    "only the object": lambda p: p.sh(f"rm -r {OP}/gfx942.* {OP}/gfx942/m* .dvc/cache"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_pinned_object_stays_whatever_became_of_its_lock(_pinned, loss, tmp_path):
    project = _pinned.copy(tmp_path / "project")
    pinned = (project / K1).read_bytes()
    LOSSES[loss](project)
    project.regenerate()
    assert (project / K1).read_bytes() == pinned
    assert project.krepro("status", "--json").codes == {"not-reproducible"}


@pytest.mark.parametrize("loss", ["a conflict", "a lock that only git has", "only the manifest"])
def test_a_pin_does_not_outlast_its_sources(_pinned, loss, tmp_path):
    project = _pinned.copy(tmp_path / "project")
    LOSSES[loss](project)
    project.write(f"{OP}/factor.py", "VALUE = 7\n")
    project.regenerate()
    assert project.krepro("status", "--json").codes == {"pin-lapsed"}


def test_a_pinned_object_with_no_copy_is_not_replaced(_pinned, tmp_path):
    project = _pinned.copy(tmp_path / "project")
    project.sh(f"rm -r {OP}/gfx942* .dvc/cache")
    with pytest.raises(CheckFailedError, match="is pinned, so it is never replaced"):
        project.regenerate()
