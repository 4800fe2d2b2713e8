import pytest

from krepro.model import lock_figures
from krepro.model.measures import measure_object
from krepro.provenance import trends
from krepro.provenance.revisions import History
from support.locks import record


def trend_of(project, op="rocke/k", is_selected=lambda _: True):
    return trends.trends(History(project.workspace), {op}, is_selected)[op]


def vgprs(trend):
    return [(point.commit and point.commit.subject, point.largest.vgprs) for point in trend.points]


def test_a_merge_is_one_point_and_the_working_tree_is_the_last(tiny):
    tiny.sh("git checkout -qb side")
    for count in (8, 16):
        record(tiny, "rocke/k/gfx942", "k1", vgprs=count)
        tiny.commit()
    tiny.sh("git checkout -q main && git merge -q --no-ff side -m merge")
    record(tiny, "rocke/k/gfx942", "k5", vgprs=32)
    trend = trend_of(tiny)
    assert vgprs(trend) == [("Add k", 2), ("merge", 16), (None, 32)]
    assert (trend.points[-1].objects, trend.points[-1].total.vgprs) == (2, 48)
    assert trend_of(tiny, is_selected=lambda folder: folder.target != "gfx942").points == []


def test_a_long_history_keeps_its_ends_and_an_unreadable_lock_is_counted(evolved, monkeypatch):
    monkeypatch.setattr(trends, "MOST_POINTS", 3)
    trend = trend_of(evolved, "external/new")
    assert vgprs(trend) == [("Add", 1), ("Move", 256), ("Improve", 256)]
    assert (trend.changes, trend.former_paths) == (5, ["external/old"])
    evolved.edit("rocke/k/gfx942.lock.json", '"lock_version": 3', '"lock_version": 99')
    assert (trend_of(evolved).unreadable, vgprs(trend_of(evolved))) == (1, [("Add k", 2)])


def test_a_lost_lock_costs_only_its_point(tiny):
    blob = tiny.sh("git rev-parse HEAD:rocke/k/gfx942.lock.json").out.strip()
    record(tiny, "rocke/k/gfx942", "k1", vgprs=8)
    tiny.commit("more")
    (tiny / f".git/objects/{blob[:2]}/{blob[2:]}").unlink()
    assert (trend_of(tiny).unreadable, vgprs(trend_of(tiny))) == (1, [("more", 8)])


def test_a_workspace_below_the_top_of_its_repository_has_its_history(tiny):
    tiny.sh("mkdir inner && git mv params.yaml rocke inner")
    tiny.commit("down")
    tiny.root /= "inner"
    record(tiny, "rocke/k/gfx942", "k1", vgprs=8)
    assert vgprs(trend_of(tiny)) == [("down", 2), (None, 8)]


@pytest.mark.parametrize("has_old_locks", [True, False])
def test_the_quick_reader_agrees_with_the_full_one(frozen, evolved, has_old_locks):
    workspace = (frozen if has_old_locks else evolved).workspace
    locks = History(workspace).locks(None)
    assert locks
    for folder, lock in locks.items():
        measures = [measure_object(built, folder.target) for built in lock.objects.values()]
        expected = [(one.vgprs, one.spills, one.bytes) for one in measures]
        assert lock_figures.read(workspace.read(folder.lock)) == expected
