import pytest

from krepro.formats import urls


@pytest.mark.parametrize(
    "text", ["s3://b/x", "simplecache::s3://b", "HTTPS://h.invalid", "git+ssh://h.invalid/x"]
)
def test_text_that_starts_with_a_scheme_is_a_url(text):
    assert urls.is_url(text)


@pytest.mark.parametrize("text", ["", "cache", "C://cache", "/data/s3://x", "git@h.invalid:x.git"])
def test_other_text_is_not_a_url(text):
    assert not urls.is_url(text)


@pytest.mark.parametrize(
    "text",
    [
        "https://h.invalid/aiter#codegen",
        "https://h.invalid/x?tab=keys",
        "ubuntu:22.04@sha256:abcd",
        "aiter:main@1a2b3c",
        "Contact:me@x.invalid",
        "git@h.invalid:team/x.git",
        "https://${TOKEN}@h.invalid/simple",
    ],
)
def test_what_only_looks_like_a_credential_is_kept(text):
    assert not urls.has_credentials(text) and urls.without_credentials(text) == text


@pytest.mark.parametrize(
    "secret", ["{}?access_token=s3cr3t", "{}?access_code=s3cr3t", "{}#X-Amz-Signature=s3cr3t"]
)
def test_a_token_is_removed(secret):
    assert urls.without_credentials(secret.format("https://h.invalid/x")) == "https://h.invalid/x"


def test_a_password_is_removed_from_a_url_with_no_scheme():
    assert urls.without_credentials("me:s3cr3t@server/team/x.git") == "server/team/x.git"
