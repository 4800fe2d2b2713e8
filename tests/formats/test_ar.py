import subprocess

import pytest

from krepro.errors import FormatError
from krepro.formats import ar

FILES = {"odd.o": b"abc", "a_name_of_more_than_sixteen_letters.o": b"de", "empty": b""}


@pytest.fixture
def archive(tmp_path, program):
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content)
    subprocess.run([program("ar"), "rcs", "lib.a", *FILES], cwd=tmp_path, check=True)
    return (tmp_path / "lib.a").read_bytes()


def test_members_have_their_full_names(archive):
    assert dict(ar.members(archive)) == FILES


def test_a_truncated_archive_is_refused(archive):
    with pytest.raises(FormatError, match="cut short"):
        list(ar.members(archive[:-61]))
