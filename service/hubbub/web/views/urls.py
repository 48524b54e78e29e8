"""URL builders for templates. The dashboard and the HTML report each supply their own, so they can share templates."""

from dataclasses import dataclass, field

from hubbub.core.http import append_query


@dataclass
class ProjectUrls:
    slug: str

    def build_project_url(self, path: str = "", /, **query: object) -> str:
        return append_query(f"/p/{self.slug}{path}", **query)

    def build_run_url(self, reference: int | str, path: str = "", /, **query: object) -> str:
        return self.build_project_url(f"/runs/{reference}{path}", **query)

    def build_cell_url(self, reference: int | str, **cell: object) -> str:
        return self.build_run_url(reference, "/cell", **cell)

    def build_finding_url(self, finding_id: str, path: str = "", /, **query: object) -> str:
        return self.build_project_url(f"/findings/{finding_id}{path}", **query)

    def build_conversations_url(self, **filters: object) -> str:
        return self.build_project_url("/conversations", **filters)

    def build_conversation_url(self, conversation_id: str) -> str:
        return self.build_project_url(f"/conversations/{conversation_id}")

    def build_event_url(self, conversation_id: str, seq: int) -> str:
        return f"{self.build_conversation_url(conversation_id)}/events/{seq}"


@dataclass
class ReportAnchors:
    """Fragment links within an HTML report. A target that the report does not contain has the URL None."""

    conversation_ids: set[str] = field(default_factory=set)

    def build_cell_url(self, reference: int | str, **cell: object) -> None:
        return None

    def build_finding_url(self, finding_id: str) -> str:
        return f"#finding-{finding_id}"

    def build_conversations_url(self, **filters: object) -> None:
        return None

    def build_conversation_url(self, conversation_id: str) -> str | None:
        return f"#conversation-{conversation_id}" if conversation_id in self.conversation_ids else None

    def build_event_url(self, conversation_id: str, seq: int) -> None:
        return None
