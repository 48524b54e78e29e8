import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubbub.schemas.events import AssistantMessageEvent, UserMessageEvent
from hubbub_workers.conversation.outcome.guest_judge import find_guest_quote

EVENTS = [
    UserMessageEvent(text="Hi. That was NOT  helpful! Try (again)\nplease", by="human", seq=1, turn=1),
    AssistantMessageEvent(text="I am sorry", seq=2, turn=1),
    UserMessageEvent(text="Sent by an app", by="app", seq=3, turn=2),
]


@pytest.mark.parametrize(
    ("quote", "expected"),
    [
        ("helpful", "That was NOT  helpful!"),
        ("“not helpful! try (again)”", "That was NOT  helpful! Try (again)"),
        ("That was helpful", None),
        ("I am sorry", None),
        ("Sent by an app", None),
        (".", None),
        ("", None),
    ],
)
def test_a_quote_is_whole_sentences_that_the_guest_wrote(quote, expected):
    result = find_guest_quote(quote, EVENTS)
    assert (result and result.text) == expected


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text("aB .!\n(*", max_size=500), st.text("ab .(*", max_size=4))
def test_a_returned_quote_is_a_substring_of_the_message(text, quote):
    result = find_guest_quote(quote, [UserMessageEvent(text=text, by="human")])
    assert result is None or result.text.strip("…") in text
