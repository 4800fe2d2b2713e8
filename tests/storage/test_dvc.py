"""Test that krepro and DVC resolve the settings of a cache and a remote to the same place."""

import shutil

import pytest

from krepro.errors import KreproError
from krepro.formats import pointer
from krepro.storage.dvc.project import DvcProject, blob_path
from support import SCALE, SCALE_F32

POINTER, K1 = "rocke/k/gfx942.dvc", "rocke/k/gfx942/k1.hsaco"
LOCAL = "['remote \"ingestor\"']\n    url = ../.git/krepro/remote\n"


@pytest.mark.parametrize("link", ["hardlink", "symlink"])
@pytest.mark.long
def test_a_linked_dvc_cache_is_never_written_through(built, link):
    built.sh(f"dvc config cache.type {link} && dvc checkout --relink {SCALE}/*.dvc")
    assert (built / SCALE_F32).is_symlink() or (built / SCALE_F32).stat().st_nlink == 2
    before = built.tree(".dvc/cache/files")
    built.write(f"{SCALE}/half_factor.py", "VALUE = 7\n")
    assert built.regenerate().compiled
    after = built.tree(".dvc/cache/files")
    assert before.items() < after.items()
    for name, content in after.items():
        assert f"files/{name}".removesuffix(".dir") == blob_path(pointer.md5(content))


@pytest.mark.parametrize(
    ("section", "name"),
    [
        ("['remote \"ingestor\"']\n    url = {}  # the team's\n", "ingestor"),
        ("['remote \"Shared\"']\n    URL = '{}'\n", "SHARED"),
        (
            "['remote \"top\"']\n    url = {}/..\n['remote \"sub\"']\n    url = remote://top/shared\n",
            "sub",
        ),
    ],
)
def test_the_audit_reads_the_folder_that_dvc_fills(tiny, section, name, tmp_path):
    shared = tmp_path / "remotes/shared"
    shared.mkdir(parents=True)
    tiny.edit(".dvc/config", LOCAL, section.format(shared))
    tiny.edit(".dvc/config", "remote = ingestor", f"remote = {name}")
    tiny.edit(POINTER, "ingestor", name)
    published = tiny.krepro("publish", "--json").json
    assert (published["findings"], published["repaired"]) == ([], [])
    assert list(shared.parent.iterdir()) == [shared]
    shutil.rmtree(shared)
    assert tiny.krepro("audit", "--remote", "--json").codes == {"remote-missing"}


def test_a_remote_that_keeps_versions_is_refused_before_any_push(tiny):
    tiny.edit(".dvc/config", "../.git/krepro/remote", "s3://unused/dvc\n    version_aware = true")
    tiny.append(".dvc/config", "    endpointurl = http://127.0.0.1:1\n")
    tiny.commit()
    for command in (["publish"], ["audit", "--remote"]):
        outcome = tiny.krepro(*command)
        assert outcome.code == 2 and "version_aware" in outcome.err
    assert tiny.dirty() == ""


def test_a_url_that_dvc_reads_as_a_relative_folder_is_refused(tiny, tmp_path):
    tiny.edit(".dvc/config", "../.git/krepro/remote", f"file://{tmp_path}/shared")
    assert "give a plain path" in tiny.krepro("publish").err
    assert not (tiny / "file:").exists()


def test_shared_remotes_start_with_the_default_and_ignore_local_settings(tmp_path):
    section = "['remote \"{}\"']\n    url = {}\n".format
    (tmp_path / ".dvc").mkdir()
    (tmp_path / ".dvc/config").write_text(
        "[core]\n    remote = b\n" + section("a", "s3://a") + section("b", "s3://b")
    )
    (tmp_path / ".dvc/config.local").write_text(section("a", "/mine") + section("c", "/other"))
    urls = DvcProject(tmp_path).shared_remote_urls()
    assert list(urls.items()) == [("b", "s3://b"), ("a", "s3://a")]


def test_listing_the_remotes_of_a_broken_config_names_the_file(tmp_path):
    (tmp_path / ".dvc").mkdir()
    (tmp_path / ".dvc/config").write_text("[core\n")
    with pytest.raises(KreproError, match=r"\.dvc/config: .*repair it by hand"):
        DvcProject(tmp_path).shared_remote_urls()
