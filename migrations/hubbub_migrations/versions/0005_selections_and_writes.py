"""Add runs.selection, runs.writes and conversations.collided"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("runs", sa.Column("selection", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("runs", sa.Column("writes", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("conversations", sa.Column("collided", sa.Boolean(), nullable=False, server_default=sa.false()))
