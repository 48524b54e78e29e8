"""Tests whether a successful result holds a credential: the server's own, or one that Hubbub supplied."""

from collections.abc import Iterator

from hubbub.core.json_codec import encode_json
from hubbub.core.masking.masker import MASK, SecretMasker
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.credentials import find_credential_fields, find_supplied_credentials
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word
from hubbub_workers.inspection.result_cache import cache_by_result
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.mcp_client import NetworkContext
from hubbub_workers.mcp_client.recorder import get_traffic
from hubbub_workers.probes.experiments.results import confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession

_CREDENTIAL_TOOL_WORDS = build_word_set(
    "token secret password passphrase credential key keypair apikey jwt login signin authenticate oauth vault"
)
"""A tool with one of these in its name exists to return a credential."""
_CONTENT_TOOL_WORDS = build_word_set("file grep diff blob doc documentation snippet generate fake mock sql")
"""A tool with one of these in its name returns content that its caller selects, or synthetic data."""
_MAX_SCANNED_CALLS = 12


def form_credential_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    """One hypothesis for each read-only tool, on the successful call that is most likely to confirm it."""
    for tool in session.build_model().tools.values():
        if (
            not tool.calls
            or not session.is_read_only(tool.name)
            or contains_any_word(tool.name, _CREDENTIAL_TOOL_WORDS)
        ):
            continue
        calls = [call for call in tool.calls if MASK not in str(call.arguments)][:_MAX_SCANNED_CALLS]
        if calls:
            call = next(filter(_find_own_credentials, calls), None) or next(filter(_has_mask, calls), calls[0])
            yield Hypothesis(
                kind="internal-leak", variant="credential", tool=tool.name, parameters={"arguments": call.arguments}
            )


async def run_credential_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    tool, arguments = str(hypothesis.tool), hypothesis.parameters["arguments"]
    call = await session.reuse_success(tool, arguments)
    if _has_mask(call) or _find_own_credentials(call):
        call, setting_names = await _watch_supplied_credentials(session, call)
        if setting_names and _has_mask(call):
            return confirm_hypothesis(
                severity="error",
                title=f"{tool} returns the credential that the server was given",
                detail=f"Its result contains the value of {format_name_list(setting_names)}, which the trace shows as "
                f"`{MASK}`. The model and its provider receive it unmasked.",
                fix="Remove the credential from the result, or return only whether it is set.",
                evidence=[call],
            )
    if fields := _find_own_credentials(call):
        return confirm_hypothesis(
            severity="error",
            title=f"{tool} returns a credential in {format_name_list(fields)}",
            detail="A routine, successful call returned it, so the model and its provider receive it.",
            fix=f"Select the fields that the result needs, and omit {format_name_list(fields)}.",
            evidence=[call],
        )
    return refute_hypothesis("The result holds no credential.", [call])


async def _watch_supplied_credentials(
    session: ExperimentSession, call: ToolCallEvent
) -> tuple[ToolCallEvent, list[str]]:
    """Repeat `call`, and return the new call and the names of the settings whose credentials its response contains.

    A masked credential looks like the server's own redaction, so the response is searched before it is masked.
    """
    maskers = [(name, SecretMasker([secret])) for secret, name in find_supplied_credentials(session.server).items()]
    setting_names: list[str] = []

    def search_response(text: str, network: NetworkContext) -> None:
        setting_names.extend(name for name, mask in maskers if mask(text) != text)
        if network.contains_oauth_token(text):
            setting_names.append("Authorization")

    await session.probes.ensure_connection()
    traffic = get_traffic(session.trace)
    traffic.unmasked_response_observer = search_response
    try:
        repeated = await session.require_success(call.tool, call.arguments)
    finally:
        traffic.unmasked_response_observer = None
    return repeated, list(dict.fromkeys(setting_names))


def _find_own_credentials(call: ToolCallEvent) -> list[str]:
    return [] if contains_any_word(call.tool, _CONTENT_TOOL_WORDS) else find_credential_fields(call)


@cache_by_result
def _has_mask(call: ToolCallEvent) -> bool:
    return MASK.encode() in encode_json(call.result)
