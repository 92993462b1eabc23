import errno

import pytest

from nrd.core.errors import UserError
from nrd.core.files import atomic_write, read_json, write_json
from nrd.core.runs import hold


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "a.json"
    write_json(path, {"value": 1})
    with pytest.raises(OSError, match=r"a\.json"), atomic_write(path) as file:
        file.write(b'{"val')
        raise OSError(errno.ENOSPC, "No space left on device")
    assert read_json(path) == {"value": 1}
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format": 99}', "format 99.*Upgrade"), ("[1]", "no format"), ('{"for', "Cannot read")],
)
def test_a_file_that_cannot_be_read_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(UserError, match=message) as error:
        read_json(tmp_path / "a.json")
    assert "a.json" in str(error.value)


def test_a_folder_is_held_by_one_run_at_a_time(tmp_path):
    with hold(tmp_path), pytest.raises(UserError, match="Another nrd"), hold(tmp_path):
        pass
