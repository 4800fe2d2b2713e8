import os

from krepro.storage import file_lock, files


def test_a_write_replaces_a_link_and_leaves_its_target_alone(tmp_path):
    (tmp_path / "precious").write_text("keep")
    (tmp_path / "soft").symlink_to("precious")
    (tmp_path / "hard").hardlink_to(tmp_path / "precious")
    for name in ("soft", "hard"):
        files.write_atomically(tmp_path / name, b"new")
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ["new", "keep", "new"]


def test_a_pipe_reads_as_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert files.read_if_present(tmp_path / "pipe") is None


def test_a_file_lock_is_held_until_it_is_released(tmp_path):
    with file_lock.holding(tmp_path / "mutex"):
        assert file_lock.is_held(tmp_path / "mutex")
    assert not file_lock.is_held(tmp_path / "mutex")
