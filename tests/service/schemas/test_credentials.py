from hubbub.schemas.suite.credentials import get_identity_server
from hubbub.schemas.suite.placeholders import CONVERSATION_ID, expand_placeholder
from tests.support.runs import build_suite


def test_switching_identity_keeps_the_conversation_id_and_drops_the_default_identitys_headers():
    server = {"url": "https://shop.invalid/mcp", "identity": "admin", "headers": {"X-Tenant": CONVERSATION_ID}}
    identities = {"admin": {"headers": {"X-Admin-Key": "admin-key"}}, "ana": {"headers": {"X-User": "ana"}}}
    suite = build_suite(server, identities=identities)
    suite.server = get_identity_server(suite)

    for conversation_id in ("first", "second"):
        expanded = expand_placeholder(suite, CONVERSATION_ID, conversation_id)
        assert get_identity_server(expanded, "ana").headers == {"X-Tenant": conversation_id, "X-User": "ana"}
