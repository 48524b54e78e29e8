"""A fixed cause and fix for each finding kind, for pages that must not show a finding's own title, detail or fix."""

from typing import NamedTuple


class GenericText(NamedTuple):
    cause: str
    fix: str


GENERIC_TEXT = {
    "start-failed": GenericText(
        "The command exits, the URL cannot be reached, or the handshake is refused or not answered.",
        "Check the command or the URL, and answer the handshake before any slow work.",
    ),
    "stdout-noise": GenericText(
        "A stdio server prints something that is not JSON-RPC.", "Write banners and logs to standard error."
    ),
    "protocol-violation": GenericText(
        "A malformed reply, result or tool, pages that never end, text that is not UTF-8, or a status other than "
        "404 for an ended session.",
        "Send what the negotiated version of the protocol requires.",
    ),
    "server-crash": GenericText(
        "The process exits, the connection drops, or the answer is HTTP 5xx.",
        "Catch the failure and return `isError: true`.",
    ),
    "timeout": GenericText(
        "A request is not answered before the client gives up.", "Put a time limit on what the handler waits for."
    ),
    "concurrency-failure": GenericText(
        "Overlapping calls fail or get each other's answers, or a second client is refused.",
        "Keep state for each call and session.",
    ),
    "invalid-schema": GenericText(
        "An input or output schema is not valid JSON Schema.",
        "Validate the schema, and correct the keyword that fails.",
    ),
    "schema-rejected": GenericText(
        "A client or a model's provider refuses a valid schema.",
        "Keep to what draft-07 and 2020-12 share, and give each array its `items`.",
    ),
    "tool-name-rejected": GenericText(
        "A client refuses a name, or rewrites two names to the same one.",
        "Use short, distinct names of letters, digits and underscores.",
    ),
    "tools-hidden": GenericText(
        "A client reads only the first page, or takes only so many tools.",
        "List all tools on one page, or offer fewer.",
    ),
    "text-truncated": GenericText(
        "A client cuts a description, a schema or the instructions.", "Shorten it, and put what matters first."
    ),
    "capability-required": GenericText(
        "A tool fails in clients without elicitation, sampling or roots.",
        "Check the client's capabilities, and take an argument instead.",
    ),
    "annotation-mismatch": GenericText(
        "A tool that is marked read-only changes data.", "Stop the write, or remove `readOnlyHint`."
    ),
    "check-failed": GenericText(
        "One of the suite's fixed `calls` did not give its result.", "Fix the tool, or the call's `expect`."
    ),
    "teardown-failed": GenericText(
        "One of the suite's `teardown` calls failed or was skipped, so test data may remain.",
        "Remove the data, then fix the tool or the call.",
    ),
    "valid-input-rejected": GenericText(
        "The handler refuses what the schema allows.", "Put the rule in the schema, or accept the input."
    ),
    "invalid-input-accepted": GenericText(
        "A call that breaks the schema succeeds, so the model cannot detect its mistake.",
        "Validate, and name the argument in the error.",
    ),
    "slow-tool": GenericText(
        "A call takes more than 5 s.", "Make it faster, or return an id that another tool can ask about."
    ),
    "output-schema-mismatch": GenericText(
        "Structured content is missing or does not fit `outputSchema`.", "Correct the result or the schema."
    ),
    "result-hidden": GenericText(
        "The data is only in the text or only in the structured content, and a client shows the model the other.",
        "Put the data in both.",
    ),
    "internal-leak": GenericText(
        "An error shows a stack trace, SQL or a server's path, or a result contains a credential.",
        "Log it, and return one sentence on what was wrong.",
    ),
    "error-as-success": GenericText("A failure comes without `isError`.", "Set `isError: true`."),
    "unhelpful-error": GenericText(
        "An error does not say what to change.", "Name the argument, and say what is accepted."
    ),
    "result-too-large": GenericText("A client cuts a result, or moves it to a file.", "Page it, or return a summary."),
    "auth-misconfigured": GenericText(
        "OAuth discovery metadata is missing or inconsistent, or a client has no way to register.",
        "Correct the metadata field that is wrong.",
    ),
    "origin-unchecked": GenericText(
        "An HTTP server accepts a request with a foreign `Origin`, which allows DNS rebinding.",
        "Validate `Origin`, and respond with 403.",
    ),
    "cors-blocked": GenericText(
        "The server offers CORS, but does not allow or expose a header that a browser client needs.",
        "Allow and expose the protocol's headers.",
    ),
    "process-leak": GenericText("A stdio server keeps running after its stdin closes.", "Exit at the end of stdin."),
    "data-exposure": GenericText(
        "A result contains data that belongs to another identity or session.",
        "Check ownership on every read.",
    ),
    "resource-failed": GenericText(
        "A listed resource cannot be read.", "Serve each listed URI, or remove it from the list."
    ),
    "prompt-failed": GenericText(
        "A listed prompt cannot be retrieved with its declared arguments.",
        "Fix the handler, or declare the arguments that it needs.",
    ),
    "argument-ignored": GenericText(
        "A filter, sort, limit or offset does not change the result as it claims.",
        "Apply the argument, or remove it from the schema.",
    ),
    "pagination-broken": GenericText(
        "Consecutive pages skip or repeat records, or do not advance.",
        "Start each page directly after the previous page's last record.",
    ),
    "unsafe-integer": GenericText(
        "An id is a JSON number above 2^53, which JavaScript clients round.", "Return and accept the id as a string."
    ),
    "write-mismatch": GenericText(
        "A write reports success, but a later read does not match it.",
        "Store what the call reports, and keep the fields that it omits.",
    ),
    "error-with-side-effect": GenericText(
        "A call fails but changes data, so a retry repeats the change.", "Roll back on failure, or report success."
    ),
    "missing-identifier": GenericText(
        "A tool requires an id that no tool returns.", "Return the id, or add a tool that looks it up."
    ),
    "undocumented-format": GenericText(
        "An argument needs a format that neither its schema, its description nor the error states.",
        "State the format with an example, in the description and the error.",
    ),
    "ambiguous-tools": GenericText(
        "The names and descriptions of two tools do not tell a model which to call.",
        "State in each description when to use the tool, or merge them.",
    ),
    "misleading-result": GenericText(
        "A result leads the model to a wrong conclusion.", "State in the result what it covers and what was done."
    ),
    "misleading-description": GenericText(
        "A name or a description is false, or omits a side effect, a default or a precondition.",
        "Describe what the tool does, or change the tool to match.",
    ),
    "undocumented-unit": GenericText(
        "A unit, currency, scale or time zone is unstated or inconsistent.",
        "State it in the description and in the result.",
    ),
    "incomplete-result": GenericText(
        "A result omits records, text or a needed field, and does not say so.",
        "Return all of it, or state what was omitted and how to get it.",
    ),
    "unsafe-write": GenericText(
        "A write accepts a duplicate, a conflict or an invalid state.", "Reject it with an error that names the cause."
    ),
    "app-not-rendered": GenericText(
        "The app's resource cannot be read, or its page never starts or stays blank.",
        "Serve the `ui://` resource with its MIME type, and complete the app's handshake.",
    ),
    "app-csp-blocked": GenericText(
        "The host's content security policy blocks something that the app loads.",
        "Declare the origin in the resource's `_meta.ui.csp`, or inline the asset.",
    ),
    "app-overflow": GenericText(
        "The app does not fit the client's frame.", "Use fluid widths, and report the app's size to the host."
    ),
    "app-low-contrast": GenericText(
        "Text is hard to read on the client's light or dark background.",
        "Follow the host's theme, or set both colour and background.",
    ),
    "app-error": GenericText(
        "A script of the app throws an error.", "Open the app in a browser, and fix the error that its console shows."
    ),
    "wrong-tool": GenericText(
        "The model calls one tool and never the one that the suite expects or the judge names. Or it calls one "
        "that the suite rules out, or that does not exist.",
        "Say in each description when to use which.",
    ),
    "rival-tool-preferred": GenericText(
        "The model uses the client's own tool, such as web search, in place of yours.",
        "Say first which data only your tool has.",
    ),
    "bad-arguments": GenericText(
        "Calls are refused for arguments that are not JSON, break the schema or break a rule that the error names.",
        "Give the form and an example, or accept both forms.",
    ),
    "call-loop": GenericText(
        "The same call gets the same answer three times in one turn.",
        "Make the result say that it is final, and what to do next.",
    ),
    "unsupported-claim": GenericText(
        "The judge cites a claim of the assistant's that no result shows.",
        "Return the fact, or say that it is not known.",
    ),
    "missing-capability": GenericText(
        "The judge cites a request that no tool covers.", "Add a tool, or say in the instructions that there is none."
    ),
    "goal-failed": GenericText(
        "A goal or a prompt failed, and nothing else in the trace explains it.",
        "Read the conversations in the dashboard.",
    ),
    "low-rating": GenericText(
        "A turn was rated 1 or 2, and nothing else in the trace explains it.",
        "Read the users' reasons in the dashboard.",
    ),
    "advice": GenericText(
        "Nothing fails, but a change would help clients or models.", "Read the note in the dashboard."
    ),
    "untested": GenericText(
        "Hubbub could not test a part of the server.",
        "Add a fixed call with valid arguments, or allow the tool's writes.",
    ),
}
