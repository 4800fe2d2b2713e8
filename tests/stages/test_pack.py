import os
import shutil

import pytest

from krepro.formats import kpack
from support import SCALE, SHARDS


def test_one_architecture_needs_only_its_own_data(built):
    shutil.rmtree(built / SCALE / "gfx942")
    assert built.krepro("pack").code == 1
    flags = ("--arch", "GFX1201:xnack-", "--out", "build/one", "--json")
    assert built.krepro("pack", *flags).json["written"] == ["gfx1201"]
    assert built.krepro("check-shards", *flags).json["entries"] == 2
    assert built.dirty() == ""


def test_a_failed_write_of_the_temporary_file_names_its_folder(built):
    before = built.tree("build/install")
    outcome = built.sh("ulimit -f 1 && krepro pack", check=False)
    assert outcome.code == 2 and "arch_content: File too large" in outcome.err
    assert built.tree("build/install") == before


@pytest.mark.parametrize(("size", "message"), [(20, "cut short while"), (None, "would not write")])
def test_an_archive_that_is_cut_short_during_the_check_fails(built, monkeypatch, size, message):
    (archive,) = (built / SHARDS / "gfx942").rglob("*.kpack")
    read = kpack.read

    def read_while_changing(content):
        if size:
            os.truncate(archive, size)
        opened = read(content)
        archive.unlink()  # The open file stays whole.
        archive.write_bytes(b"KPAK")
        return opened

    monkeypatch.setattr(kpack, "read", read_while_changing)
    outcome = built.krepro("check-shards", "--arch", "gfx942")
    assert outcome.code and message in outcome.text and archive.name in outcome.text
