import pytest


@pytest.mark.parametrize(
    ("location", "write", "cause"),
    [
        ("s3://key:hunter2@bucket/path", "", "no credentials"),
        ("s3://bucket/path?token=hunter2", "", "no credentials"),
        ("https://hunter2.invalid/cache", "", "s3://bucket/path"),
        ("simplecache::s3://bucket", "", "s3://bucket/path"),
        ("s3:/bucket", "", "s3://bucket/path"),
        ("folder", "true", "must be 1 or 0"),
        (None, "1", "is not set"),
    ],
)
def test_a_wrong_setting_is_refused_and_not_repeated(empty, location, write, cause):
    empty.env |= {"KREPRO_SHARED_CACHE_WRITE": write}
    empty.env |= {"KREPRO_SHARED_CACHE": location} if location else {}
    outcome = empty.krepro("cache")
    assert outcome.code == 2 and cause in outcome.err and "hunter2" not in outcome.text


def test_an_empty_value_turns_the_shared_cache_off(empty):
    empty.env |= {"KREPRO_SHARED_CACHE": "", "KREPRO_SHARED_CACHE_WRITE": "1"}
    assert empty.krepro("cache", "--json").json["shared"] is None
