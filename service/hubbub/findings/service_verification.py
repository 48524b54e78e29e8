"""The instructions for verifying the fix of a finding that is stored on a service."""

import shlex

from hubbub.findings.actions import is_conversation_finding
from hubbub.schemas.findings import Finding


def format_service_verification(finding: Finding, service_url: str | None) -> str | None:
    """Return None without `service_url`. `hubbub replay` is not named, because it reads only the local database."""
    if service_url is None:
        return None
    rerun = (
        f"Deploy the change. With the project's suite file and HUBBUB_TOKEN, `hubbub run --service "
        f"{shlex.quote(service_url)} --finding {finding.id}` tests it again, and reports whether it is resolved."
    )
    return rerun if is_conversation_finding(finding) else f'{rerun} "Replay" on its page repeats only its calls.'
