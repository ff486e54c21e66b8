"""The compiled reader and writer of large files, against the general ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfuse.digits import rounded
from streamfuse.errors import InputError
from streamfuse.files import decimals, rows
from streamfuse.files.mot import DETECTIONS

ROW = "1,-1,-10.5,.25,30.,0.000001,0.123456789012,-1,-1,-1\n"


@settings(deadline=None)
@given(st.text("0123456789.-,\ne ", max_size=30) | st.from_regex(r"-?[0-9]{1,9}\.[0-9]{0,9},1"))
def test_what_the_kernel_reads_is_what_float_reads(text):
    values = np.zeros((2, 2))
    count = decimals.parse(np.frombuffer(text.encode(), np.uint8), ord(","), 2, values)
    if count >= 0:
        lines = filter(None, text.split("\n"))
        assert values[:count].tolist() == [list(map(float, line.split(","))) for line in lines]


@settings(deadline=None)
@given(st.lists(st.floats() | st.floats(-1e4, 1e4), min_size=1, max_size=4), st.booleans())
def test_what_the_kernel_writes_reads_back_exactly(numbers, short):
    columns = np.array(numbers)[:, None]
    columns = rounded(columns) if short else columns
    text = decimals.spell(columns).tobytes()
    if text or (short and all(1e-12 < abs(number) < 1e12 for number in numbers)):
        assert list(map(float, text.split(b","))) == columns[:, 0].tolist()


def test_numbers_are_written_as_short_as_they_are():
    columns = np.array([[1, 0], [-1, 0.05], [1200.5, -3e-7]])
    assert decimals.spell(columns).tobytes() == b"1,-1,1200.5\n0,0.05,-0.0000003\n"


@pytest.mark.parametrize("delimiter", ", ;\t")
@pytest.mark.parametrize(
    "last",
    [
        *["", ROW.strip(), "\n\n" + ROW, "# é\n", ROW.replace("30.", "3e1")],
        *[ROW.replace("30.", cell) for cell in ("", "-", "1.2.3", "0." + "3" * 17)],
        *["1,-1,2\n", ROW.strip() + "," + ROW],
    ],
)
def test_a_large_file_gives_the_rows_or_the_error_of_a_small_one(
    tmp_path, monkeypatch, delimiter, last
):
    def read():
        try:
            return rows.read_rows(path, DETECTIONS).values.tolist()
        except InputError as error:
            return str(error)

    path = tmp_path / "s.txt"
    path.write_bytes(f"Café\n{ROW * 20}{last}".replace(",", delimiter).encode())
    small = read()
    monkeypatch.setattr(rows, "_LARGE", 900)
    assert read() == small
