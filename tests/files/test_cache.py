import pytest

from expframe.files.cache import cached_folder


def test_a_folder_is_filled_once():
    for content in ("first", "second"):
        folder = cached_folder("kind", "key", lambda folder, content=content: (folder / "file").write_text(content))
        assert (folder / "file").read_text() == "first"


def test_a_failed_filling_leaves_nothing_for_the_next():
    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_folder("kind", "key", fail)
    folder = cached_folder("kind", "key", lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.iterdir()] == ["whole"]
