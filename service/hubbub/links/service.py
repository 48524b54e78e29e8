"""Creates, loads and revokes links."""

import secrets
from datetime import timedelta

from pydantic import TypeAdapter
from sqlalchemy import select, update

from hubbub.chats.suites import build_chat_suite
from hubbub.core.clock import get_utc_now
from hubbub.core.errors import ConflictError, InvalidInputError, NotFoundError
from hubbub.core.identifiers import hash_secret
from hubbub.db.database import Session
from hubbub.db.pagination import paginate_query
from hubbub.db.tables.links import LinkRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.findings.service import get_finding, get_run_finding
from hubbub.links.runs import close_preview_run, find_link_failure, get_link_spending, hash_server_address
from hubbub.links.states import get_link_state
from hubbub.runs.service import get_run
from hubbub.schemas.links import CreatedLink, Link, LinkCreate, PreviewLinkOptions, ReportLinkOptions
from hubbub.schemas.pagination import Page, PageRequest
from hubbub.suite_files.consistency import validate_suite_consistency

_OPTIONS_ADAPTER: TypeAdapter[LinkCreate] = TypeAdapter(LinkCreate)


def create_link(session: Session, project: ProjectRow, options: LinkCreate, base_url: str) -> CreatedLink:
    # Hexadecimal, since messaging apps drop a trailing "-" or "_" from a URL.
    token = secrets.token_hex(20)
    link = LinkRow(
        project_id=project.id,
        kind=options.kind,
        hash=hash_secret(token),
        expires=get_utc_now() + timedelta(options.days),
    )
    if isinstance(options, PreviewLinkOptions):
        _configure_preview_link(session, project, link, options)
    else:
        _configure_report_link(session, project, link, options)
    session.add(link)
    session.flush()
    return CreatedLink(**dict(serialize_link(session, link)), url=f"{base_url}/g/{token}")


def _configure_preview_link(session: Session, project: ProjectRow, link: LinkRow, options: PreviewLinkOptions) -> None:
    suite = build_chat_suite(session, project, options.client, options.model, options.writes, options.identity)
    validate_suite_consistency(suite)
    resolved_options = {"client": suite.clients[0], "model": suite.model, "tasks": list(dict.fromkeys(options.tasks))}
    link.terms, link.address = options.model_dump(mode="json") | resolved_options, hash_server_address(session, project)
    link.name = options.name or f"Preview of {suite.server.name}"


def _configure_report_link(session: Session, project: ProjectRow, link: LinkRow, options: ReportLinkOptions) -> None:
    if not (
        reference := options.run or (options.finding and get_finding(session, project, options.finding).impact_run.id)
    ):
        raise InvalidInputError("a report link needs a `run`, a `finding` or both")
    run = get_run(session, project.id, reference)
    if not options.finding and run.number is None:
        raise InvalidInputError("only a run or a check can be shared without a `finding`")
    if not options.finding and run.status != "finished":
        raise ConflictError(f"{run.kind} {run.number} has not finished")
    title = (
        get_run_finding(session, run, options.finding).title if options.finding else f"{run.kind.title()} {run.number}"
    )
    link.terms, link.run_id, link.name = options.model_dump(mode="json"), run.id, options.name or title


def get_link(session: Session, project_id: str, link_id: str) -> LinkRow:
    link = session.get(LinkRow, link_id)
    if link is None or link.project_id != project_id:
        raise NotFoundError(f"link {link_id} not found")
    return link


def get_link_by_token(session: Session, token: str) -> LinkRow:
    if link := session.scalar(select(LinkRow).where(LinkRow.hash == hash_secret(token))):
        return link
    raise NotFoundError("link not found")


def list_links(session: Session, project_id: str, paging: PageRequest) -> Page[Link]:
    query = select(LinkRow).where(LinkRow.project_id == project_id)
    keys = (LinkRow.created, LinkRow.id)
    return paginate_query(session, query, keys, paging, lambda link: serialize_link(session, link), descending=True)


def serialize_link(session: Session, link: LinkRow) -> Link:
    usd, tokens = get_link_spending(session, link)
    state = get_link_state(session, link)
    return Link(
        **{name: getattr(link, name) for name in ("id", "kind", "name", "opened", "used", "created", "expires")},
        state=state,
        failure=find_link_failure(session, link) if link.kind == "preview" and state in ("open", "full") else None,
        terms=_OPTIONS_ADAPTER.validate_python(link.terms),
        conversations=link.started,
        usd=usd,
        tokens=tokens,
    )


def record_link_visit(session: Session, link_id: str) -> None:
    session.execute(update(LinkRow).where(LinkRow.id == link_id).values(opened=LinkRow.opened + 1, used=get_utc_now()))


def revoke_link(session: Session, link: LinkRow) -> None:
    """Revoke `link` and end its open chats. Its conversations and ratings are kept."""
    session.refresh(link, with_for_update={"key_share": True})
    link.revoked = link.revoked or get_utc_now()
    close_preview_run(session, link, "its link was revoked")
