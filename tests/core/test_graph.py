import pytest

from nrd.core.errors import UserError
from nrd.core.files import UNKNOWN
from nrd.core.graph import Graph, Result
from nrd.core.stamps import differences


@pytest.fixture
def made():
    return []


@pytest.fixture
def declare(made):
    """A number, and its double."""

    def write(job):
        made.append(job.folder.name)
        base = int((job.inputs["number"] / "value").read_text()) if job.inputs else 1
        (job.folder / "value").write_text(str(base * job.settings["factor"]))

    def declare(value):
        number = Result("number", write, {"factor": value}, files=["value"], command="count")
        return number, Result("double", write, {"factor": 2}, {"number": number}, files=["value"])

    return declare


def test_needs_come_first_and_nothing_is_made_twice(tmp_path, declare, made):
    for _ in range(2):
        assert (Graph(tmp_path).build(declare(3)[1]) / "value").read_text() == "6"
    assert made == ["number", "double"]


def test_a_change_outdates_what_builds_on_it_and_can_be_undone(tmp_path, declare, made):
    Graph(tmp_path).build(declare(3)[1])
    assert list(Graph(tmp_path).plan([declare(4)[1]]).values()) == [
        "factor changed",
        "number changed",
    ]
    for value in 4, 3:
        assert (Graph(tmp_path).build(declare(value)[1]) / "value").read_text() == str(2 * value)
    assert made == ["number", "double"] * 2


def test_a_command_names_the_one_to_run_first_and_quotes_its_folder(tmp_path, declare):
    with pytest.raises(UserError, match=r"Run `nrd count --out '.*/\$\(x\)'` first"):
        Graph(tmp_path / "$(x)").check([declare(3)[1]], "double")


def test_a_result_that_lost_its_file_is_made_again(tmp_path, declare, made):
    (Graph(tmp_path).build(declare(3)[1]) / "value").unlink()
    Graph(tmp_path).build(declare(3)[1])
    assert made == ["number", "double", "double"]


def test_a_source_lends_what_is_current(tmp_path, declare, made):
    Graph(tmp_path / "a").build(declare(3)[0])
    Graph(tmp_path / "b", source=tmp_path / "a").build(declare(3)[1])
    assert made == ["number", "double"] and not (tmp_path / "a/double").exists()


def test_a_setting_that_an_old_stamp_lacks_outdates_nothing_while_it_is_unused():
    old = {"model": {"width": 8}, "data": "abc"}
    assert differences(old, {"model": {"width": 8, "new": None, "more": []}, "data": UNKNOWN}) == []
    assert differences(old, {"model": {"width": 9, "new": 0}}) == [
        "data",
        "model.new",
        "model.width",
    ]
