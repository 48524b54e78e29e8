"""Add model logs, and the source and the reuse of incremental runs"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "model_logs",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("is_imported", sa.Boolean(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("saved_tokens", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f("fk_model_logs_run_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", "is_imported", "key", name=op.f("pk_model_logs")),
    )
    op.add_column("runs", sa.Column("incremental", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("conversations", sa.Column("reuse", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("conversations", sa.Column("reused_from", sa.Text(), nullable=True))
