"""Links a persona's current name to the names under which earlier runs stored its results."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, and_, or_, select

from hubbub.db.database import Session
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.projects import PersonaRenameRow


@dataclass(frozen=True)
class PersonaRenames:
    """A name can pass from one persona to another, so it identifies a persona only together with a time."""

    renames: Sequence[PersonaRenameRow]
    """Oldest first."""

    def get_current_name(self, name: str | None, at: datetime) -> str | None:
        """Return the current name of the persona that was named `name` at the time `at`."""
        for rename in self.renames:
            if rename.at > at and rename.old_name == name:
                name = rename.new_name
        return name

    def build_conversation_condition(self, name: str) -> ColumnElement[bool]:
        """Build a condition that selects the conversations of the persona whose current name is `name`."""
        periods: list[ColumnElement[bool]] = []
        end_conditions: list[ColumnElement[bool]] = []
        for rename in reversed(self.renames):
            if name not in (rename.old_name, rename.new_name):
                continue
            periods.append(and_(ConversationRow.persona == name, ConversationRow.created >= rename.at, *end_conditions))
            if name == rename.old_name:
                return or_(*periods)
            name, end_conditions = rename.old_name, [ConversationRow.created < rename.at]
        return or_(*periods, and_(ConversationRow.persona == name, *end_conditions))


def load_persona_renames(session: Session, project_id: str) -> PersonaRenames:
    query = select(PersonaRenameRow).where(PersonaRenameRow.project_id == project_id)
    return PersonaRenames(session.scalars(query.order_by(PersonaRenameRow.at)).all())
