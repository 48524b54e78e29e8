"""The kinds of finding, grouped by the stage in which they are detected."""

CONNECTION_KINDS = (
    "start-failed",
    "stdout-noise",
    "protocol-violation",
    "server-crash",
    "timeout",
    "concurrency-failure",
)
DISCOVERY_KINDS = (
    "invalid-schema",
    "schema-rejected",
    "tool-name-rejected",
    "tools-hidden",
    "text-truncated",
    "capability-required",
)
CALL_KINDS = (
    "annotation-mismatch",
    "check-failed",
    "teardown-failed",
    "valid-input-rejected",
    "invalid-input-accepted",
    "slow-tool",
)
RESULT_KINDS = (
    "output-schema-mismatch",
    "result-hidden",
    "internal-leak",
    "error-as-success",
    "unhelpful-error",
    "result-too-large",
)
TRANSPORT_KINDS = ("auth-misconfigured", "origin-unchecked", "cors-blocked", "process-leak")
READ_KINDS = (
    "data-exposure",
    "resource-failed",
    "prompt-failed",
    "argument-ignored",
    "pagination-broken",
    "unsafe-integer",
)
WRITE_KINDS = ("write-mismatch", "error-with-side-effect")
DESIGN_KINDS = (
    "missing-identifier",
    "undocumented-format",
    "ambiguous-tools",
    "misleading-result",
    "misleading-description",
    "undocumented-unit",
    "incomplete-result",
    "unsafe-write",
)
APP_KINDS = ("app-not-rendered", "app-csp-blocked", "app-overflow", "app-low-contrast", "app-error")
CONVERSATION_KINDS = (
    "wrong-tool",
    "rival-tool-preferred",
    "bad-arguments",
    "call-loop",
    "unsupported-claim",
    "missing-capability",
    "goal-failed",
    "low-rating",
)
NOTE_KINDS = ("advice", "untested")
ALL_KINDS = (
    *CONNECTION_KINDS,
    *DISCOVERY_KINDS,
    *CALL_KINDS,
    *RESULT_KINDS,
    *TRANSPORT_KINDS,
    *READ_KINDS,
    *WRITE_KINDS,
    *DESIGN_KINDS,
    *APP_KINDS,
    *CONVERSATION_KINDS,
    *NOTE_KINDS,
)

CLIENT_SPECIFIC_KINDS = frozenset(
    {*DISCOVERY_KINDS, *APP_KINDS, *CONVERSATION_KINDS, "start-failed", "timeout", "result-hidden", "result-too-large"}
)
CLIENT_SPECIFIC_KINDS -= {"invalid-schema"}
"""Kinds whose absence with one client is no evidence about another."""

TOOL_LIST_KINDS = frozenset({*DISCOVERY_KINDS, *NOTE_KINDS}) - {"capability-required"}
"""Kinds that are detected without a tool call."""
DESCRIPTION_KINDS = (
    *("wrong-tool", "rival-tool-preferred", "bad-arguments", "text-truncated"),
    *("ambiguous-tools", "undocumented-format", "undocumented-unit", "misleading-description"),
)
"""Kinds that better descriptions can fix."""
OUTCOME_KINDS = ("goal-failed", "low-rating")
DATA_HARM_KINDS = ("data-exposure", *WRITE_KINDS)
"""Kinds that expose or lose data, which users often do not notice."""
