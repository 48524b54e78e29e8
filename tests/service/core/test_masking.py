import base64
import html
import json
from html.entities import codepoint2name
from urllib.parse import quote, quote_plus, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.core.errors import InvalidInputError
from hubbub.core.masking.masker import SecretMasker
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.masking import create_suite_masker, mask_persona, mask_server, mask_suite, restore_secrets

KEY = "a8Kq2Zx9Lm4Tb7Vw1Rc5"
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=8,
)


def build_persona(name, **fields):
    return {"name": name, "about": "A buyer.", "goals": [{"want": "A refund"}], **fields}


def build_suite(personas=(), **server):
    address = {} if server.keys() & {"url", "command"} else {"command": ["shop"]}
    return Suite(project="shop", server=address | server, personas=list(personas))


@pytest.mark.parametrize(
    ("server", "secret"),
    [
        ({"env": {"API_KEY": "hunter-two"}}, "hunter-two"),
        ({"env": {"PGPASSWORD": "open sesame"}}, "open sesame"),
        ({"env": {"apiToken": "abc123"}}, "abc123"),
        ({"env": {"SHOP": KEY}}, KEY),
        ({"env": {"SHOP": "sk-live-abcdefghijkl1"}}, "sk-live-abcdefghijkl1"),
        ({"env": {"AWS_SECRET_ACCESS_KEY": f"/{KEY}/{KEY}"}}, f"/{KEY}/{KEY}"),
        ({"env": {"DATABASE_URL": "postgres://app:p%40ssw0rd@db/shop"}}, "p@ssw0rd"),
        ({"env": {"DSN": "Server=db;Password=hunter2;Pooling=true"}}, "hunter2"),
        ({"env": {"EXTRA": '{"Authorization": "Bearer tok-4567"}'}}, "tok-4567"),
        ({"command": ["shop", "--api-key", "hunter2"]}, "hunter2"),
        ({"command": ["shop", "--token=hunter2"]}, "hunter2"),
        ({"command": ["shop", KEY]}, KEY),
        ({"command": ["docker", "run", "-e", "SHOP_SECRET=hunter2", "shop"]}, "hunter2"),
        ({"command": ["mcp-remote", "--header", "Authorization: Bearer hunter2"]}, "hunter2"),
        ({"command": ["mcp-remote", "--header", "X-Api-Key:hunter2"]}, "hunter2"),
        ({"command": ["sh", "-c", "shop --password hunter2 --quiet"]}, "hunter2"),
        ({"url": "https://me:hunter2@shop.test/mcp"}, "hunter2"),
        ({"url": "https://shop.test/mcp?tenant=7&api_key=hunter2"}, "hunter2"),
        ({"url": "https://shop.test/mcp?code=abc123"}, "abc123"),
        ({"url": "https://shop.test/mcp?tenant=7&Code=hunter#top"}, "hunter"),
        ({"command": ["mcp-remote", "https://shop.test/mcp?accessCode=48151"]}, "48151"),
        ({"env": {"UPSTREAM": "https://shop.test/api?code=ab/c12=="}}, "ab/c12=="),
        ({"url": f"https://shop.test/s/{KEY}/mcp"}, KEY),
        ({"url": "https://shop.test", "headers": {"Authorization": "Bearer hunter2"}}, "hunter2"),
        ({"url": "https://shop.test", "headers": {"X-Shop": "plain-old-value"}}, "plain-old-value"),
        ({"url": "https://shop.test", "headers": {"Cookie": "theme=dark; sid=abcdefgh12"}}, "abcdefgh12"),
        ({"url": "https://shop.test", "oauth": {"client_secret": "hunter2"}}, "hunter2"),
    ],
)
def test_a_secret_is_masked_in_results_and_in_the_suite(server, secret):
    suite = build_suite(**server)
    assert create_suite_masker(suite)(f"bad key {secret}!") == "bad key ***!"
    assert secret not in mask_suite(suite).model_dump_json()
    assert restore_secrets(mask_suite(suite), suite) == suite


@pytest.mark.parametrize(
    "server",
    [
        {"env": {"PAGE_SIZE": "20", "MAX_TOKENS": "100000", "LOG_LEVEL": "debug", "AUTH_ENABLED": "false"}},
        {"env": {"DATA": "/srv/shop/2024a1b2c3/data", "KEY_FILE": "key.pem", "SSH_KEY": "~/.ssh/id_ed25519"}},
        {"env": {"SHOP": "db1.eu-west-2.example.com", "TOKEN_URL": "https://login.example.com/oauth2/token"}},
        {"env": {"WORKSPACE_ID": "550e8400-e29b-41d4-a716-446655440000", "LLM": "claude-3-5-sonnet-20241022"}},
        {"env": {"AUTHOR": "Someone", "KEYBOARD": "dvorak", "SORT_KEY": "created_at", "AUTH": "oauth"}},
        {"command": ["npx", "-y", "@scope/server-s3@1.2.3", "C:\\My Data", "--port=8080", "--no-auth", "orders"]},
        {"command": ["python", "/tmp/pytest-0/test_a1b2c3d4e5f6g7h8/server.py", "--fault", "leak-the-token"]},
        {"url": "https://shop.test/mcp?country_code=DE-BY&zipcode=80331", "env": {"CODE": "python"}},
        {"url": "http://localhost:3000/v1/mcp?tenant=7&tools=orders,refunds"},
        {"url": "https://shop.test", "headers": {"Content-Type": "application/json", "X-Tenant": "acme-corp"}},
        {"url": "https://shop.test", "headers": {"MCP-Protocol-Version": "2025-06-18", "X-Readonly": "true"}},
    ],
)
def test_non_secret_values_are_not_masked(server):
    suite = build_suite(**server)
    assert create_suite_masker(suite)(suite.model_dump_json()) == suite.model_dump_json()
    assert mask_suite(suite) == suite


def test_only_the_secret_part_is_masked():
    server = Server(url="https://me:me@shop.test/me?key=1234&tenant=7", headers={"Authorization": "Bearer abc"})
    assert mask_server(server).url == "https://me:***@shop.test/me?key=***&tenant=7"
    assert mask_server(server).headers == {"Authorization": "Bearer ***"}


def test_basic_credentials_are_masked_in_both_forms():
    encoded = base64.b64encode(b"me:hunter2").decode()
    for server in (
        {"url": "https://me:hunter2@a.test"},
        {"url": "https://a.test", "headers": {"A": f"Basic {encoded}"}},
    ):
        assert create_suite_masker(build_suite(**server))(f"{encoded} hunter2") == "*** ***"


def test_a_weak_password_does_not_corrupt_names():
    mask = create_suite_masker(build_suite(env={"DB_PASSWORD": "orders", "PGPASSWORD": "postgres", "API_KEY": "x"}))
    assert mask("list_orders, reorders, postgres, x, orders") == "list_orders, reorders, postgres, x, ***"


def test_each_line_of_a_key_is_masked():
    assert SecretMasker([f"-----BEGIN KEY-----\n{KEY}\n-----END KEY-----"])(f"stderr: {KEY}") == "stderr: ***"


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: json.dumps(text)[1:-1],
        lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
        lambda text: json.dumps(text)[1:-1].replace("/", "\\/").replace("&", "\\u0026"),
        lambda text: quote(text, safe=""),
        quote_plus,
        html.escape,
        lambda text: html.escape(html.escape(text)),
        lambda text: html.escape(text).replace("&", "\\u0026"),
        lambda text: "".join(char if char.isascii() and char.isalnum() else f"&#{ord(char):03};" for char in text),
        lambda text: "".join(char if char.isascii() and char.isalnum() else f"&#x{ord(char):X};" for char in text),
        lambda text: text.translate({code: f"&{name};" for code, name in codepoint2name.items()}),
    ],
)
def test_encoded_forms_are_masked(encode):
    secret = 'p"a/s\\s wö&rd😀1'
    assert SecretMasker([secret])(f"got {encode(secret)} here") == "got *** here"


@pytest.mark.parametrize(
    ("secret", "text", "masked"),
    [
        ("12345678", '{"pin": 12345678, "n": 1}', {"pin": "***", "n": 1}),
        ("nabc-123", '{"a": "x\\nabc-123"}', {"a": "x\nabc-123"}),
        ('abc", "def', '["abc", "def"]', ["abc", "def"]),
        ("abcde\\", '["abcde\\"x"]', ['abcde"x']),
        ("12345678", json.dumps({"text": '{"pin": 12345678}'}), {"text": '{"pin": "***"}'}),
    ],
)
def test_json_keeps_its_structure(secret, text, masked):
    assert json.loads(SecretMasker([secret])(text)) == masked


@given(JSON_VALUES, st.text(min_size=5).map(lambda text: f"k-{text}-9"), st.booleans())
def test_masked_json_stays_valid(other, secret, ascii_only):
    text = json.dumps([f"<{secret}>", other], ensure_ascii=ascii_only)
    assert json.loads(SecretMasker([secret])(text)) == ["<***>", other]


BASE64_CODECS = {
    "standard": (lambda data: base64.b64encode(data).decode(), lambda text: base64.b64decode(text, validate=True)),
    "url-safe": (
        lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
        lambda text: base64.urlsafe_b64decode(text + "=="),
    ),
    "wrapped": (lambda data: base64.encodebytes(data).decode(), base64.b64decode),
    "url-encoded": (lambda data: quote(base64.b64encode(data), safe=""), lambda text: base64.b64decode(unquote(text))),
}


@pytest.mark.parametrize("codec", BASE64_CODECS)
@given(st.binary(max_size=60), st.text("a?>~ÿ", min_size=2, max_size=50), st.binary(max_size=4))
def test_base64_masking_keeps_all_other_bytes(codec, prefix, infix, suffix):
    encode, decode = BASE64_CODECS[codec]
    secret = f"k-{infix}9"
    mask, blob = SecretMasker([secret]), encode(prefix + secret.encode() + suffix)
    expected = prefix + b"*" * len(secret.encode()) + suffix
    assert decode(mask(blob)) == expected
    assert decode(json.loads(mask(json.dumps({"blob": blob})))["blob"]) == expected


@pytest.mark.parametrize("prefix_length", range(45, 60))
def test_base64_is_masked_at_every_alignment_and_line_break(prefix_length):
    blob = base64.encodebytes(b"x" * prefix_length + KEY.encode()).decode()
    assert base64.b64decode(SecretMasker([KEY])(blob)) == b"x" * prefix_length + b"*" * len(KEY)


@pytest.mark.parametrize(
    ("secret", "decoded", "expected"),
    [
        ("orders", "me:orders", "me:******"),
        ("orders", "orders:", "******:"),
        ("orders", "list_orders orders2 reorders", "list_orders orders2 reorders"),
        ('pa"ss-1', '{"key": "pa\\"ss-1"}', '{"key": "********"}'),
    ],
)
def test_base64_follows_the_rules_for_plain_text(secret, decoded, expected):
    masked = SecretMasker([secret])(f"Basic {base64.b64encode(decoded.encode()).decode()}")
    assert base64.b64decode(masked.removeprefix("Basic ")).decode() == expected


def test_a_secret_is_masked_wherever_the_suite_repeats_it():
    suite = build_suite(
        [build_persona("Ann", env={"TOKEN": "anns-token"})], setup=[{"tool": "a", "arguments": {"t": "anns-token"}}]
    )
    assert "anns-token" not in mask_suite(suite).model_dump_json()
    assert mask_persona(suite.personas[0]).env == {"TOKEN": "***"}


def test_an_edit_keeps_each_secret_with_its_owner():
    personas = [build_persona("Ann", env={"TOKEN": "anns-token"}), build_persona("Bob", env={"TOKEN": "bobs-token"})]
    old = build_suite(personas, command=["shop", "--key", "first-key"], env={"TOKEN": "old-token"})
    edit = mask_suite(old)
    edit.personas.reverse()
    edit.server.command.insert(1, "--quiet")
    edit.server.env["TOKEN"] = "new-token"
    new = restore_secrets(edit, old)
    assert [(p.name, p.env["TOKEN"]) for p in new.personas] == [("Bob", "bobs-token"), ("Ann", "anns-token")]
    assert (new.server.command, new.server.env) == (["shop", "--quiet", "--key", "first-key"], {"TOKEN": "new-token"})
    assert old.server.env == {"TOKEN": "old-token"}


def test_a_restored_secret_cannot_be_sent_to_another_host():
    old = Server(url="https://shop.test/mcp", headers={"Authorization": "Bearer hunter2"})
    masked_server = mask_server(old)
    assert restore_secrets(masked_server.model_copy(update={"url": "https://shop.test/v2"}), old).headers == old.headers
    with pytest.raises(InvalidInputError, match="entered again"):
        restore_secrets(masked_server.model_copy(update={"url": "https://other.test/mcp"}), old)


def test_a_mask_is_never_stored_as_a_secret():
    old = Server(url="https://shop.test/mcp")
    with pytest.raises(InvalidInputError, match="no stored secret"):
        restore_secrets(Server(url=old.url, headers={"Authorization": "Bearer ***"}), old)
