import numpy as np
import pytest
from PIL import Image
from scipy.interpolate import RegularGridInterpolator

from nrd.chrono_bridge.scenes import relief
from nrd.core.errors import UserError
from nrd.datamodules.heights import read_heights

HEIGHTS = np.array([[0.0, 0.2, 0.4], [0.6, 0.8, 1.0]])


@pytest.mark.parametrize(
    "content",
    [
        b"0,0.2,0.4\n0.6,0.8,1\n",
        b"\xef\xbb\xbf0;0,2;0,4;\r\n0,6;0,8;1;\r\n\r\n",
        b"# north, up; in m\n 0  0.2 0.4\n0.6 0.8 1.0",
        '"0"\t"0.2"\t"0.4"\n"0.6"\t"0.8"\t"1"\n'.encode("utf-16"),
    ],
)
def test_a_grid_reads_as_people_save_it(tmp_path, content):
    (file := tmp_path / "field.CSV").write_bytes(content)
    np.testing.assert_allclose(read_heights(file), HEIGHTS)


def test_images_of_8_and_16_bits_and_arrays_agree(tmp_path):
    Image.fromarray(np.uint8(255 * HEIGHTS)).convert("RGBA").save(tmp_path / "8.png")
    Image.fromarray(np.uint16(65535 * HEIGHTS)).save(tmp_path / "16.png")
    Image.fromarray(np.float32(HEIGHTS)).save(tmp_path / "32.tif")
    np.save(tmp_path / "field.npy", HEIGHTS)
    for file in tmp_path.iterdir():
        np.testing.assert_allclose(read_heights(file), HEIGHTS, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"x,y\n1,2\n", "line 1"),
        ("a.csv", b"1,2\n3\n", "line 2"),
        ("a.csv", b"1,2\n3,nan\n", "row 2, column 2"),
        ("a.csv", b"1,2\n#N/A,4\n5,6\n", "line 2"),
        ("a.csv", b"", "shape"),
        ("a.png", b"1,2", "grey PNG"),
        ("a.npy", b"1,2", "numpy.save"),
    ],
)
def test_a_bad_map_is_refused_with_its_place(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read_heights(tmp_path / name)


def test_an_image_in_colour_is_refused(tmp_path):
    Image.new("RGB", (4, 4), "green").save(tmp_path / "a.png")
    with pytest.raises(UserError, match="in colour"):
        read_heights(tmp_path / "a.png")


def test_a_survey_interpolates_as_scipy_does_with_north_at_the_top():
    rng = np.random.default_rng(0)
    rows, places = rng.normal(size=(4, 6)), rng.uniform(0, [10, 6], (50, 2))
    scipys = RegularGridInterpolator((2 * np.arange(6), 2 * np.arange(4)), 3 * rows[::-1].T)
    found = relief.Survey(rows.tolist(), 2.0, 3.0).height(places @ np.array([1, 1j]))
    np.testing.assert_allclose(found, scipys(places))


@pytest.mark.parametrize("seed", range(3))
def test_hills_reach_their_steepest_slope_and_begin_level(seed):
    heights = relief.hills(relief.centred_axis(240, 2), (60, 130), 20, seed)
    slopes = np.degrees(np.arctan(np.hypot(*np.gradient(heights, 2))))
    assert slopes[1:-1, 1:-1].max() == pytest.approx(20, abs=0.2) and np.median(slopes) > 12
    assert heights[60, 60] == 0 and slopes[60, 60] <= 3
