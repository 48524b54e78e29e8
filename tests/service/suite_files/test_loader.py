import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.core.errors import HubbubError, InvalidInputError
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.loader import dump_suite, load_suite, parse_suite
from hubbub.suite_files.masking import create_suite_masker, mask_suite

MINIMAL_SUITE = "project: shop\nserver:\n  command: [shop]\n"
VALID_SUITE = (
    MINIMAL_SUITE
    + "personas:\n  - name: Zoë\n    about: |\n      Terse.\n      Pressée.\n    goals: [{want: A café}]\n"
)
JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.sampled_from(["no", "007", "1e3", "1.10", "null", "~", "2024-01-02", "tRue", "a #1", "<<"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text() | st.just("<<"), inner, max_size=3),
    max_leaves=8,
)


@pytest.fixture
def suite_loader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load_text(text, encoding="utf-8"):
        Path("hubbub.yaml").write_bytes(text.encode(encoding))
        return load_suite(Path("hubbub.yaml"))

    return load_text


def get_load_error(suite_loader, text, **options):
    with pytest.raises(InvalidInputError) as error_info:
        suite_loader(text, **options)
    return str(error_info.value)


def test_all_problems_are_reported_with_line_and_field(suite_loader):
    text = (
        MINIMAL_SUITE
        + "  writes: alow\nrepeat: 3\npersonas:\n  - name: Ann\n    abuot: Terse\n    goals:\n      - knows: x\n"
    )
    assert get_load_error(suite_loader, text).splitlines() == [
        "4 problems",
        "hubbub.yaml:4: server.writes: must be deny, allow or a list; did you mean 'allow'?",
        "hubbub.yaml:5: repeat: unknown key; did you mean 'repeats'?",
        "hubbub.yaml:8: personas[0].abuot: unknown key; did you mean 'about'?",
        "hubbub.yaml:10: personas[0].goals[0].want: is required",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Repeats: 2", "Repeats: unknown key; did you mean 'repeats'?"),
        ("project: again", "project: given twice, first on line 1"),
        ("writes: allow", "writes: unknown key here; indent it under `server`"),
        ("  repeats: 2", "server.repeats: unknown key here; it belongs at the top level"),
        ("  args: [a]", "arguments follow the program in `command`"),
        ("  env: {A: x, B: }", "server.env.B: has no value"),
        ("  env: {A: “x”}", "curly quotes"),
        ("  env: {A: ${B}}", 'put quotes around a variable: "${NAME}"'),
        ('  cwd: "C:\\Users\\me"', "use single quotes"),
        ("\tcwd: here", "indent with spaces, not tabs"),
        ("\u00a0\u00a0cwd: here", "no-break space"),
        ("model:\u00a0a\nrepeats: 2", "no-break space"),
        ('model: "a\\0"', "NUL"),
        ("model: a: b", "put quotes around text that contains a colon"),
        ("model: *best", "put quotes around text that starts with *"),
        ("model: !!python/name:os.system x", "tags are not supported"),
        ("model: a\x1b[31m", "control character"),
        ("timeout: 30s", "timeout: must be a number such as 2.5, with no unit"),
        ("budget: {tokens: 1.000}", "budget.tokens: must be an integer"),
        ("repeats: 0", "repeats: must be greater than or equal to 1"),
        ("calls: [{tool: a, expect: eror}]", "did you mean 'error'?"),
        ("calls: [{tool: a, expect: {txt: b}}]", "calls[0].expect.txt: unknown key; did you mean 'text'?"),
        ("calls: [{tool: a, arguments: {v: 1.10}}]", 'write 1.1 for a number, or "1.10" for a string'),
        ("calls: [{tool: a, arguments: {q: red, blue}}]", "quotes around text with a comma"),
        ("model: Order #12", "treats # and what follows as a comment"),
        ("clients: [spec, copilot-vscod]", "clients[1]: "),
        ("profiles: [{name: mine, extends: nothing}]", "profiles[0]: "),
    ],
)
def test_an_error_is_reported_at_its_line(suite_loader, line, message):
    error_message = get_load_error(suite_loader, MINIMAL_SUITE + line + "\n")
    assert error_message.startswith("hubbub.yaml:4: ")
    assert message in error_message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "empty"),
        ("- a\n", "a suite must be a mapping"),
        (MINIMAL_SUITE + "---\n" + MINIMAL_SUITE, "one YAML document"),
        ('{"mcpServers": {}}', "pass it with --config"),
        ("project: My Shop\nserver: {command: [a]}", "as in my-shop"),
        ("project: a\nserver: {url: 'localhost:3000'}", "server.url: a URL must start with http://"),
        ("project: a\nserver: {name: a}", ":2: server: give exactly one of"),
        ("project: a\nserver: {command: python s.py --key hunter2}", '["python", "s.py", "--key", "***"]'),
        ("project: a\nserver: {command: [python s.py]}", '["python", "s.py"]'),
    ],
)
def test_an_invalid_structure_is_reported(suite_loader, text, message):
    assert message in get_load_error(suite_loader, text)


def test_string_fields_keep_scalars_verbatim(suite_loader):
    scalars = {
        "A": "no",
        "B": "on",
        "C": "007",
        "D": "1.10",
        "E": "2024-01-02",
        "F": "12:30",
        "G": "true",
        "NO": "0x1F",
    }
    suite = suite_loader(
        MINIMAL_SUITE + "  env:\n" + "".join(f"    {key}: {value}\n" for key, value in scalars.items())
    )
    assert suite.server.env == scalars


def test_arguments_are_typed_as_json_would_type_them(suite_loader):
    suite = suite_loader(
        MINIMAL_SUITE + "calls: [{tool: a, arguments: {v: [no, 007, 2024-01-02, 5, 2.5, true, null, '5']}}]"
    )
    assert suite.calls[0].arguments == {"v": ["no", "007", "2024-01-02", 5, 2.5, True, None, "5"]}


def test_an_empty_section_takes_its_default(suite_loader):
    assert suite_loader(MINIMAL_SUITE + "  env:\npersonas:\n") == suite_loader(MINIMAL_SUITE)


def test_anchors_and_merge_keys_are_supported(suite_loader):
    suite = suite_loader(
        MINIMAL_SUITE + "personas:\n- &ann {name: Ann, about: Terse, goals: [{want: x}]}\n- {name: Bob, <<: *ann}"
    )
    assert [(persona.name, persona.about) for persona in suite.personas] == [("Ann", "Terse"), ("Bob", "Terse")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_windows_encodings_and_line_endings_are_read(suite_loader, encoding):
    assert suite_loader(VALID_SUITE.replace("\n", "\r\n"), encoding) == suite_loader(VALID_SUITE)


def test_a_markdown_fence_is_ignored_and_keeps_the_line_numbers(suite_loader):
    assert suite_loader(f"```yaml\n{VALID_SUITE}```\n") == suite_loader(VALID_SUITE)
    assert get_load_error(suite_loader, f"```yaml\n{MINIMAL_SUITE}repeat: 1\n```").startswith("hubbub.yaml:5: repeat")


def test_a_legacy_encoding_is_rejected(suite_loader):
    assert get_load_error(suite_loader, VALID_SUITE, encoding="cp1252").startswith("hubbub.yaml:5: this is not UTF-8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)), "aliases expanded"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 1000}]", "aliases expanded"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)), "nested deeper"),
        ("a: &a [*a]", "no &anchor above"),
        ("a: " + "[" * 500_000, "nesting depth"),
        ("a: " + "[" * 70 + "]" * 70, "nested deeper"),
        ("#" * 3_000_000, "limit of 2 MB"),
    ],
    ids=["bomb", "long-alias", "deep-alias", "cycle", "very-deep", "deep", "large"],
)
def test_size_and_depth_limits_are_enforced(suite_loader, text, message):
    assert message in get_load_error(suite_loader, text)


def test_variables_are_expanded(suite_loader, monkeypatch):
    monkeypatch.setenv("SHOP_HOST", "a: b # ${OTHER}")
    suite = suite_loader(
        MINIMAL_SUITE + '  env: {A: "x${SHOP_HOST}", B: "${UNSET_:-two}", C: "$${KEPT} $5"}\nrepeats: ${UNSET_:-3}'
    )
    assert suite.server.env == {"A": "xa: b # ${OTHER}", "B": "two", "C": "${KEPT} $5"}
    assert suite.repeats == 3


def test_an_unset_variable_is_named(suite_loader):
    assert "hubbub.yaml:4: server.env.A: set UNSET_ in the environment" in get_load_error(
        suite_loader, MINIMAL_SUITE + '  env: {A: "${UNSET_}"}'
    )


def test_a_variable_is_masked_unless_its_value_is_recognizably_not_secret(suite_loader, monkeypatch):
    values = {"SHOP": "correct-horse-battery", "WHERE": "/srv/shop/data", "SIZE": "20", "STAGE": "production"}
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    suite = suite_loader(
        'project: a\nserver: {command: [a, "${SHOP}", "${WHERE}"], env: {A: "${SIZE}", B: "${STAGE}"}}'
    )
    stored = Suite.model_validate_json(suite.model_dump_json())
    assert create_suite_masker(stored)(" ".join(values.values())) == "*** /srv/shop/data 20 production"
    assert "horse" not in dump_suite(mask_suite(stored))


def test_paths_are_relative_to_the_file(tmp_path):
    path = tmp_path / "suites" / "shop.yaml"
    path.parent.mkdir()
    for line, cwd in (("", path.parent), ("  cwd: ../src", tmp_path / "src")):
        path.write_text(MINIMAL_SUITE + line)
        assert load_suite(path).server.cwd == str(cwd)


def test_a_config_file_gives_the_address_and_the_suite_the_rest(suite_loader, tmp_path):
    shop = {"command": "shop", "env": {"A": "1", "B": "${UNSET_}"}, "tools": ["get"], "timeout": 9000}
    Path("mcp-config.json").write_text(json.dumps({"mcpServers": {"shop": shop, "other": {"command": "other"}}}))
    suite = suite_loader("project: a\nserver: {config: mcp-config.json, name: shop, env: {B: 2}, writes: allow}")
    assert suite.server.model_dump(exclude_defaults=True) == {
        "name": "shop",
        "command": ["shop"],
        "env": {"A": "1", "B": "2"},
        "cwd": str(tmp_path),
        "tools": ["get"],
        "writes": "allow",
    }
    assert suite.timeout == 9
    assert "hubbub.yaml:2: server.config: " in get_load_error(
        suite_loader, "project: a\nserver: {config: mcp-config.json}"
    )


def test_text_from_the_api_reads_no_variable_and_no_file(monkeypatch):
    monkeypatch.setenv("PRIVATE", "hunter2")
    server = parse_suite('project: a\nserver: {config: nowhere.json, env: {A: "${PRIVATE}"}}').server
    assert (server.config, server.env, server.cwd) == ("nowhere.json", {"A": "${PRIVATE}"}, None)


@given(JSON_VALUES)
def test_any_value_round_trips_through_yaml_and_json(value):
    suite = Suite(project="a", server={"command": ["a"]}, calls=[{"tool": "a", "arguments": {"v": value}}])
    assert parse_suite(dump_suite(suite)) == suite
    assert parse_suite(json.dumps(suite.model_dump(), indent="\t")) == suite


@given(st.integers(0, len(VALID_SUITE)), st.integers(0, 9), st.text(" \t\n:-[]{},&*!|>'\"#?%a1\ud800", max_size=6))
def test_any_corruption_gives_a_suite_or_an_error_message(start, length, inserted):
    try:
        assert parse_suite(VALID_SUITE[:start] + inserted + VALID_SUITE[start + length :]).project
    except HubbubError as error:
        assert "suite:" in str(error)
