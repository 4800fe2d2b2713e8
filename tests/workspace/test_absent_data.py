"""`status` and the CMake module tell "not pulled" from "never published" and from "unreachable"."""

import os
import re
import socket
from unittest import mock

import pytest

from krepro.storage.dvc import project as dvc_project
from krepro.workspace import absent_data

K = "rocke/k/gfx942"


def only_finding(project):
    (finding,) = project.krepro("status", "--json").json["findings"]
    assert finding["message"] in "".join(map(str, project.krepro("cmake", "plan").json.values()))
    return finding["message"], finding["repair"]


@pytest.fixture
def clone(tiny, tmp_path):
    tiny.edit(".dvc/config", "../.git/krepro/remote", str(tmp_path / "store"))
    tiny.commit()
    return tiny.clone(tmp_path / "clone")


def test_each_state_of_a_shared_folder_has_its_message_and_its_commands_work(clone, tmp_path):
    assert "does not exist here" in only_finding(clone)[0]
    (tmp_path / "store").mkdir()
    message, repair = only_finding(clone)
    assert "was never published" in message
    assert repair == "snakemake regen --config ops=k targets=gfx942"

    assert (
        clone.krepro(*re.search(r"runs `krepro (.*?)`", message)[1].split(), "--skip-lint").code
        == 0
    )
    assert only_finding(clone) == ("has not been pulled", f"dvc pull {K}.dvc")


def test_a_clone_with_the_default_remote_is_told_to_build_or_to_name_a_shared_one(tiny, tmp_path):
    message, repair = only_finding(tiny.clone(tmp_path / "fresh"))
    assert "was never published" in message and "dvc remote modify" in message
    assert repair.startswith("snakemake regen")


def test_a_folder_that_is_not_pushed_says_so(clone):
    clone.append(f"{K}.dvc", "  push: false\n")
    assert "`push: false`" in only_finding(clone)[0]


def test_an_imported_folder_can_be_published_only_by_whoever_has_it(adopted, tmp_path):
    adopted.edit(".dvc/config", "../.git/krepro/remote", str(tmp_path))
    adopted.commit()
    said = adopted.clone(tmp_path / "clone").krepro("status").out
    assert "`krepro publish --ops external/norm`" in said and "snakemake" not in said


def test_a_light_install_claims_nothing_about_the_remote(clone, monkeypatch):
    monkeypatch.setattr(dvc_project, "_has_dvc", lambda: False)
    message, repair = only_finding(clone)
    assert "if the pull cannot find it on the remote, it was never published" in message
    assert "`krepro publish --from-source`" in message and repair == f"dvc pull {K}.dvc"


def test_no_remote_is_opened_with_all_data_present_or_with_no_time_allowed(tiny, monkeypatch):
    monkeypatch.setattr(absent_data, "open_remote", None)
    tiny.edit(".dvc/config", "../.git/krepro/remote", "s3://bucket/dvc")
    assert tiny.krepro("status").code == 0
    tiny.sh(f"rm -r {K} .dvc/cache")
    tiny.env["KREPRO_REMOTE_TIMEOUT"] = "0"
    assert only_finding(tiny)[1] == f"dvc pull {K}.dvc"
    tiny.env["KREPRO_REMOTE_TIMEOUT"] = "soon"
    assert "unset KREPRO_REMOTE_TIMEOUT" in tiny.krepro("status").err


@pytest.mark.parametrize(
    ("url", "is_asked"),
    [
        ("s3://bucket/dvc", True),
        ("gs://bucket/dvc", False),
        ("ssh://127.0.0.1/dvc", False),
        ("https://127.0.0.1/dvc\n    ask_password = true", False),
    ],
)
def test_asking_neither_prompts_nor_looks_for_a_clouds_credentials(
    tiny, monkeypatch, url, is_asked
):
    settings_seen = []

    def open_remote(*_):
        settings_seen.append(os.environ.get("AWS_EC2_METADATA_DISABLED"))
        return mock.Mock(get=lambda _: None)

    monkeypatch.setattr(absent_data, "open_remote", open_remote)
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    tiny.edit(".dvc/config", "../.git/krepro/remote", url)
    tiny.sh(f"rm -r {K} .dvc/cache")
    assert ("if the pull cannot find it" not in tiny.krepro("status").out) == is_asked
    assert settings_seen == ["true"] * is_asked


@pytest.mark.long
def test_a_bucket_that_cannot_answer_is_not_taken_for_an_empty_one(tiny, minio):
    def status(**variables):
        return tiny.sh("krepro status", check=False, **variables).out

    minio.serve(tiny, "ingestor")
    tiny.sh(f"rm -r {K} .dvc/cache")
    assert "was never published to" in status()
    tiny.edit(".dvc/config", "s3://ingestor", "s3://ingestro")
    assert "is unknown: the remote 'ingestor' cannot be reached" in status()
    tiny.edit(
        ".dvc/config", "s3://ingestro/dvc", "s3://ingestor/dvc\n    allow_anonymous_login = true"
    )
    assert "denies access" in status(AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        tiny.edit(".dvc/config", minio.url, f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "did not answer in 2 s" in status(KREPRO_REMOTE_TIMEOUT="2")
