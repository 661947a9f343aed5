import pytest
from hypothesis import given
from hypothesis import strategies as st

from pomdp_gym.formats.text import decode, read_text

WORDS = ["é", "Café", "ÅÄÖ", "±5°", "½", "m²", "¿qué?", "œuf", "5€", "“x”", "a,b\n", "1 0\n", "# "]


@given(st.lists(st.sampled_from(WORDS), max_size=5).map(" ".join))
def test_short_texts_come_out_right_in_every_encoding(text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"):
        assert decode(text.encode(encoding)) == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\x1a\ufeff")))
def test_valid_utf8_is_never_taken_for_anything_else(text):
    assert decode(text.encode()) == text


def test_latin_1_with_bytes_that_windows_lacks():
    assert decode("usé\x81\r\n".encode("latin-1")) == "usé\x81\n"


def test_what_is_no_text_is_refused_by_name(tmp_path):
    (tmp_path / "a.csv").write_bytes("action".encode("utf-16-be"))
    with pytest.raises(ValueError, match=r"a\.csv: .*save it as UTF-8"):
        read_text(tmp_path / "a.csv")
