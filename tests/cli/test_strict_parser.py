import pytest


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["status", "--ops", ""], "--ops is empty"),
        (["pack", "--targets", " ,"], "--targets is empty"),
        (["pack", "--out", ""], "--out is empty"),
        (["trace", "gfx942/store_12", "--rev", ""], "--rev is empty"),
        (["diff", "HEAD", ""], "REV is empty"),
        (["pack", "--out", "s3://bucket/shards"], "not a URL"),
        (["audit", "--key", "a.pub", "--key", "b.pub"], "takes one value"),
        (["audit", "--no-data", "--key", "../key.pub"], "would check nothing"),
        (["install-shards", "../installed", "--remove", "--ops", "add"], "--remove takes out all"),
    ],
)
def test_a_value_that_would_be_ignored_is_refused(frozen, words, cause):
    outcome = frozen.krepro(*words, "--json")
    assert outcome.code == 2 and cause in outcome.json["error"]


def test_a_url_is_no_cache_folder(frozen):
    frozen.env["KREPRO_CACHE_DIR"] = "s3://bucket/cache"
    outcome = frozen.sh("snakemake regen", check=False)
    assert outcome.code == 2 and "KREPRO_CACHE_DIR is a URL" in outcome.err
    assert not (frozen / "s3:").exists()
