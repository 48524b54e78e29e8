import re
from html import unescape

from hypothesis import given
from hypothesis import strategies as st

from hubbub.web.views.diffs import diff_texts, is_equivalent_text

TEXTS = st.lists(st.sampled_from(["order", "orders", " ", "\n", "<del>", "&", "é", "42", '"']), max_size=30).map(
    "".join
)


def remove_elements(tag, markup):
    return unescape(re.sub(f"<{tag}>.*?</{tag}>", "", markup, flags=re.DOTALL))


@given(TEXTS, TEXTS)
def test_diff_preserves_both_texts_and_unmarked_text_is_common(before, after):
    diff = diff_texts(before, after)
    assert unescape(re.sub("</?del>", "", diff.before)) == before
    assert unescape(re.sub("</?ins>", "", diff.after)) == after
    assert remove_elements("del", diff.before) == remove_elements("ins", diff.after)


def test_a_changed_word_is_marked_whole():
    diff = diff_texts("the order has shipped", "the orders has shipped")
    assert (diff.before, diff.after) == (
        "the <del>order</del> has shipped",
        "the <ins>orders</ins> has shipped",
    )


def test_common_sentence_in_dissimilar_texts_is_not_marked():
    diff = diff_texts('Here are the orders.\n{"a": 1, "b": 2, "c": 3, "d": 4}', "[\nHere are the orders.\n]")
    assert remove_elements("del", diff.before) == "Here are the orders.\n"


def test_diff_of_a_truncated_megabyte_text_is_short():
    before = " ".join(f"row{number}" for number in range(500_000))
    diff = diff_texts(before, before[:1_000_000] + " [truncated]")
    assert len(diff.before) + len(diff.after) < 5000
    assert "more characters</del>" in diff.before
    assert "[truncated]</ins>" in diff.after


def test_json_that_differs_only_in_whitespace_is_equivalent():
    assert is_equivalent_text('{"a": [1, 2]}', '{"a":[1,2]}')
    assert not is_equivalent_text('{"a": "1"}', '{"a": 1}')
