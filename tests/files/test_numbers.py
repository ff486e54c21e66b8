from hypothesis import given
from hypothesis import strategies as st

from streamfuse.files.rows import as_number, as_numbers


@given(st.lists(st.text("0123456789.,+-eE_ infa٣", max_size=5), max_size=3))
def test_fields_are_the_same_numbers_together_as_alone(fields):
    assert repr(as_numbers(fields)) == repr([*map(as_number, fields)])
