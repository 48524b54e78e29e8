"""The page that shows one goal's conversations under several clients."""

from fastapi import APIRouter, Response

from hubbub.runs.conversation_queries import list_goal_group_members, list_goal_groups
from hubbub.runs.conversations import get_conversation, load_wordings
from hubbub.runs.service import get_run
from hubbub.web.pages.context import ProjectPageDep
from hubbub.web.views.divergence import compare_clients
from hubbub.web.views.evidence import TranscriptLoader

router = APIRouter()
MAX_GOALS = 200
MAX_CLIENTS = 12


@router.get("/p/{slug}/runs/{reference}/sides")
def show_side_by_side(context: ProjectPageDep, reference: str, like: str | None = None) -> Response:
    """Show the goal group of the conversation whose id is `like`, by default the run's first group."""
    with context.access.open_read_session() as (session, project):
        run = get_run(session, project.id, reference)
        goals = list_goal_groups(session, run.id, MAX_GOALS)
        selected = get_conversation(session, project.id, like) if like else goals[0][0] if goals else None
        conversations = list_goal_group_members(session, selected, MAX_CLIENTS) if selected else []
        wordings = load_wordings(session, conversations)
        loader = TranscriptLoader(session)
        transcripts = [loader.load_transcript(conversation) for conversation in conversations]
    return context.render_page(
        "runs/side_by_side.html",
        run=run,
        goals=goals,
        conversations=conversations,
        transcripts=transcripts,
        wordings=wordings,
        comparison=compare_clients(conversations, transcripts),
    )
