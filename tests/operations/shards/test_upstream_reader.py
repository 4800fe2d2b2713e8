"""Where `rocm_kpack` is looked for. The package here is a double with upstream's two calls."""

import pytest

from support import Project

PREFIX = "HIPKERNELPROVIDER_KPACK_"
DOUBLE = """
from krepro.formats import kpack

class PackedKernelArchive:
    @staticmethod
    def read(path):
        self = PackedKernelArchive()
        self.archive = kpack.read(path.read_bytes())
        self.toc = self.archive.table["toc"]
        return self

    def get_kernel(self, key, arch):
        return self.archive.extract(self.archive.entries[key, arch])
"""


@pytest.fixture
def check(pristine, tmp_path):
    folders = Project(tmp_path)
    folders.write("good/rocm_kpack/kpack.py", DOUBLE)
    folders.write("wrong/rocm_kpack/kpack.py", DOUBLE.replace("arch])\n", "arch])[1:]\n"))
    folders.write("needy/rocm_kpack/kpack.py", "import not_installed_anywhere\n")
    folders.write("upstream/shared/kpack/python/rocm_kpack/kpack.py", DOUBLE)
    upstream = Project(tmp_path / "upstream")
    upstream.sh("git init -q")
    commit = upstream.commit()

    def run(**settings):
        project = Project(pristine.root)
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


def test_a_fetched_checkout_is_held_to_its_commit(check, tmp_path):
    assert check(ALLOW_FETCH="1", GIT_REF="{commit}").code == 0
    next((tmp_path / "cache").rglob("kpack.py")).write_text("")
    assert "is not the commit" in check(ALLOW_FETCH="1", GIT_REF="{commit}").err
