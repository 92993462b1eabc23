import pytest

from nrd.app.request import Request, resolve_request
from nrd.core.errors import UserError
from nrd.core.remembered import read_study
from nrd.core.studies import merge, override

TEXT = "# Größe\nextends: demo\nmodel:\n  learning_rate: 1e-3\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_study_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    path = tmp_path / "mine.yaml"
    path.write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    config = read_study(path)
    assert config["model"]["learning_rate"] == 0.001
    assert config["transfer"]["episodes"] == 12  # from demo
    assert config["scene"]["class_path"].endswith("HMMWV")  # from hmmwv, which demo extends


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model:\n\twidth: 3\n", "line 2"),
        ("seed: 1\nseed: 2\n", "duplicate key"),
        ("- a\n- b\n", "key: value"),
        ("extends: mine.yaml\n", "extends itself"),
        ("extends: hmwv\n", "Did you mean 'hmmwv'"),
        ("format: 7\n", "format 7"),
    ],
)
def test_a_broken_study_gets_a_clear_error(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_study(tmp_path / "mine.yaml")


def test_a_class_file_is_found_beside_its_study(fixtures):
    assert read_study(fixtures / "cart.yaml")["scene"]["class_path"] == f"{fixtures}/cart.py:Cart"


def test_a_mark_that_is_typed_beside_a_new_scene_stays(fixtures):
    typed = [("transfer.pass_score", "0.1"), ("scene.class_path", f"{fixtures}/cart.py:Cart")]
    assert (
        resolve_request(Request(["demo"], overrides=typed)).config["transfer"]["pass_score"] == 0.1
    )


def test_another_class_does_not_inherit_arguments():
    base = {"task": {"class_path": "a.A", "init_args": {"x": 1}}}
    assert merge(base, override("task.y", "[2,3]"))["task"]["init_args"] == {"x": 1, "y": [2, 3]}
    assert merge(base, override("task.class_path", "b.B"))["task"]["init_args"] == {}
