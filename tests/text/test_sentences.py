import pytest

from qa_keras.text.sentences import split_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        [""],
        ["One. ", "Two? ", '"Three!" ', "4 is next. "],
        ["Dr. J. R. Lee left St. Paul for the U.S. Navy at 3.5 knots, i.e. slowly."],
        ["A line that\r\nwraps\r\n\r\n", "a title.\n\n\n", "the end\n\n"],
    ],
)
def test_sentences_partition_text(sentences):
    text = "".join(sentences)
    assert [text[start:end] for start, end in split_sentences(text)] == sentences
