import os

from krepro.common.cache import Cache


def test_pruning_drops_the_least_recently_used_and_nothing_foreign(empty):
    cache, keys = Cache(empty.cache), [letter * 64 for letter in "abc"]
    for age, key in enumerate(keys):
        cache.put("code", key, bytes(992))
        os.utime(empty.cache / "v2/code" / key[:2] / key, (age, age))
    foreign = empty.cache / "v2/code/aa/notes.txt"
    foreign.write_text("mine")
    assert cache.get("code", keys[0])
    assert empty.krepro("cache", "--json").json["bytes"] == 3072
    assert empty.krepro("cache", "--max-size", "2K", "--json").json["removed_entries"] == 1
    assert cache.get("code", keys[1]) is None
    assert empty.krepro("cache", "--max-days", "30", "--json").json["entries"] == 1
    assert empty.krepro("cache", "--max-size", "0", "--json").json["entries"] == 0
    assert foreign.exists()
