import pytest

from expframe.files.outputs import replacing, write_text


def test_a_file_changes_only_once_its_successor_is_whole(tmp_path):
    path = tmp_path / "new" / "state"
    write_text(path, "old")
    with replacing(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_text() == "old"
    assert path.read_text() == "new"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "state"
    write_text(path, "old")
    with pytest.raises(OSError, match="full"), replacing(path) as file:
        file.write(b"ne")
        raise OSError("full")
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("state", "old")]
