"""Test the search for `rocm_kpack`, with a double that has upstream's two calls.

The double parses archives by itself, so it can disagree with krepro's reader.
"""

import pytest

from support import Project

PREFIX = "HIPKERNELPROVIDER_KPACK_"
DOUBLE = """
import io

import msgpack
import zstandard


class PackedKernelArchive:
    @staticmethod
    def read(path):
        self = PackedKernelArchive()
        content = path.read_bytes()
        assert content[:8] == b"KPAK" + bytes([1, 0, 0, 0])
        table = msgpack.unpackb(content[int.from_bytes(content[8:16], "little") :])
        payload = io.BytesIO(content[table["zstd_offset"] :][: table["zstd_size"]])

        def word():
            return int.from_bytes(payload.read(4), "little")

        self.frames = [payload.read(word()) for _ in range(word())]
        self.toc = table["toc"]
        return self

    def get_kernel(self, key, arch):
        return zstandard.decompress(self.frames[self.toc[key][arch]["ordinal"]])
"""


@pytest.fixture
def check(frozen, tmp_path):
    folders = Project(tmp_path)
    folders.write("good/rocm_kpack/kpack.py", DOUBLE)
    folders.write("wrong/rocm_kpack/kpack.py", DOUBLE.replace('["ordinal"]]', '["ordinal"] - 1]'))
    folders.write("needy/rocm_kpack/kpack.py", "import not_installed_anywhere\n")
    folders.write("upstream/shared/kpack/python/rocm_kpack/kpack.py", DOUBLE)
    upstream = Project(tmp_path / "upstream")
    upstream.sh("git init -q")
    commit = upstream.commit()

    def run(**settings):
        project = Project(frozen.root)
        project.env = {
            "KREPRO_CACHE_DIR": str(tmp_path / "cache"),
            f"{PREFIX}GIT_REPO": str(upstream.root),
        }
        for key, value in settings.items():
            name = "ROCKE_KPACK_PYTHON_DIR" if key == "DEPRECATED" else PREFIX + key
            project.env[name] = value.format(tmp=tmp_path, commit=commit)
        return project.krepro("check-shards")

    return run


@pytest.mark.parametrize(
    ("settings", "code", "said"),
    [
        ({}, 0, "compared with the locks\n"),
        ({"GIT_REF": "{commit}", "ALLOW_FETCH": "OFF"}, 0, "compared with the locks\n"),
        (
            {"PYTHON_DIR": "{tmp}/good", "DEPRECATED": "{tmp}/none", "ALLOW_FETCH": "ON"},
            0,
            "/good\n",
        ),
        (
            {"DEPRECATED": "{tmp}/good", "ALLOW_FETCH": "ON"},
            0,
            "ROCKE_KPACK_PYTHON_DIR is deprecated",
        ),
        ({"PYTHON_DIR": "{tmp}/none", "DEPRECATED": "{tmp}/good"}, 2, "has no rocm_kpack/kpack.py"),
        ({"DEPRECATED": "{tmp}/none"}, 2, "has no rocm_kpack/kpack.py"),
        ({"PYTHON_DIR": "{tmp}/needy"}, 2, "needs the module 'not_installed_anywhere'"),
        ({"PYTHON_DIR": "{tmp}/wrong"}, 1, "reads it differently"),
        ({"ALLOW_FETCH": "ON", "GIT_REF": "{commit}"}, 0, "shared/kpack/python\n"),
        ({"ALLOW_FETCH": "ON", "GIT_REF": "main"}, 2, "must be a full commit id"),
        ({"ALLOW_FETCH": "ON"}, 2, "must be a full commit id"),
        ({"ALLOW_FETCH": "ON", "GIT_REF": "1" * 40}, 2, "`git fetch` of kpack failed"),
        ({"ALLOW_FETCH": "perhaps"}, 2, "must be ON or OFF"),
    ],
)
def test_the_search_order(check, settings, code, said):
    outcome = check(**settings)
    assert outcome.code == code and said in outcome.text


def test_a_fetched_checkout_must_match_its_commit(check, tmp_path):
    assert check(ALLOW_FETCH="1", GIT_REF="{commit}").code == 0
    next((tmp_path / "cache").rglob("kpack.py")).write_text("")
    assert "is not the commit" in check(ALLOW_FETCH="1", GIT_REF="{commit}").err
