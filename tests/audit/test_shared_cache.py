import pytest

from support.shared_cache import regenerate, rewrite, share

K1, K5 = "rocke/k/gfx942/k1.hsaco", "rocke/k/gfx942/k5.hsaco"


def test_a_rebuild_reports_entries_that_disagree_and_the_repair_removes_them(tiny, tmp_path):
    share(tiny, tmp_path / "shared", writes=True)
    regenerate(tiny, fresh=True)
    k1, k5 = (tiny / K1).read_bytes(), (tiny / K5).read_bytes()
    for path in (tmp_path / "shared").glob("v2/objects/*/*"):
        rewrite(path, lambda content: content.replace(b'{"n": 5}', b'{"n": 6}').replace(k1, k5))

    share(tiny, tmp_path / "shared")
    outcome = tiny.krepro("audit", "--rebuild", "all", "--json")
    assert outcome.code == 1
    assert outcome.findings == {("shared-cache-differs", K1), ("shared-cache-differs", K5)}
    assert not list(tiny.cache.glob("v2/objects/*/*"))
    for finding in outcome.json["findings"]:
        tiny.sh(finding["repair"])
    assert not list((tmp_path / "shared").glob("v2/objects/*/*"))


@pytest.mark.long
def test_true_entries_give_no_finding(launchers, tmp_path):
    share(launchers, tmp_path / "shared", writes=True)
    compiled, _, warnings = regenerate(launchers, fresh=True)
    assert (len(list((tmp_path / "shared").glob("v2/objects/*/*"))), warnings) == (compiled, [])
    outcome = launchers.krepro("audit", "--rebuild", "all", "--json")
    assert outcome.code == 0 and "shared cache" not in outcome.text
