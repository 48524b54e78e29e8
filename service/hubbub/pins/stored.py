"""Lists and removes a project's fixed calls and prompts, whether they were pinned or came from a suite file."""

from hubbub.core.errors import NotFoundError
from hubbub.db.database import Session
from hubbub.db.tables.projects import ProjectRow
from hubbub.projects.secrets import load_options
from hubbub.projects.service import get_masked_options, set_options
from hubbub.reports.gate.cases import compute_case_key
from hubbub.schemas.pins import StoredPin


def list_pins(session: Session, project: ProjectRow) -> list[StoredPin]:
    """Return the fixed calls and then the prompts, each in the suite's order. Identical entries are listed once."""
    options = get_masked_options(session, project)
    pins = [
        *(StoredPin(key=compute_case_key(call), call=call) for call in options.calls),
        *(StoredPin(key=compute_case_key(prompt), prompt=prompt) for prompt in options.prompts),
    ]
    return list({pin.key: pin for pin in pins}.values())


def remove_pin(session: Session, project: ProjectRow, key: str) -> StoredPin:
    """Remove each fixed call or prompt that has `key`, and return it."""
    if (pin := next((pin for pin in list_pins(session, project) if pin.key == key), None)) is None:
        raise NotFoundError(f"pinned check {key} not found in project {project.slug!r}")
    options, masked_options = load_options(session, project), get_masked_options(session, project)
    field = "calls" if pin.call else "prompts"
    pairs = zip(getattr(options, field), getattr(masked_options, field), strict=True)
    setattr(options, field, [check for check, masked_check in pairs if compute_case_key(masked_check) != key])
    set_options(session, project, options)
    return pin
