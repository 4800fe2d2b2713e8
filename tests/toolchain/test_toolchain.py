import pytest

from krepro.errors import KreproError
from krepro.toolchain import libraries


def test_a_librarys_digest_follows_its_files_but_not_their_bytecode(empty):
    empty.write("library/a.py", "one\n")
    digest = libraries.digest_of_path(empty / "library")
    empty.write("library/__pycache__/a.pyc", "")
    libraries.require("rocke", empty / "library", digest, accepts_old_digest=False)
    (empty / "library/a.py").rename(empty / "library/b.py")
    with pytest.raises(KreproError, match=r"but toolchain\.rocke gives"):
        libraries.require("rocke", empty / "library", digest, accepts_old_digest=False)
