"""Rename the sightings table to detections, and give columns standard names"""

from alembic import op

revision = "0004"
down_revision = "0003"

_COLUMN_NAMES = {
    "detections": {
        "root": "root_fingerprint",
        "own": "theme_fingerprint",
        "follows": "is_consequence",
        "slip": "is_sporadic",
        "hurts": "affects_user",
        "family": "category",
    },
    "themes": {"family": "category"},
    "occurrences": {"reading": "observation"},
    "conversations": {"words": "search_text"},
    "inbox": {"sealed": "encrypted_entry"},
    "personas": {"sealed": "encrypted_persona"},
    "projects": {"sealed_options": "encrypted_options", "sealed_server": "encrypted_server"},
    "runs": {"sealed_suite": "encrypted_suite"},
    "spending": {"held_usd": "reserved_usd", "held_tokens": "reserved_tokens", "calling": "has_open_calls"},
}


def upgrade() -> None:
    op.drop_index("ix_sightings_run_id_finding_conversation_id", "sightings")
    op.drop_index("ix_sightings_run_id_root", "sightings")
    op.rename_table("sightings", "detections")
    for table, names in _COLUMN_NAMES.items():
        for old_name, new_name in names.items():
            op.alter_column(table, old_name, new_column_name=new_name)
    for columns in (["run_id", "finding", "conversation_id"], ["run_id", "root_fingerprint"]):
        op.create_index(f"ix_detections_{'_'.join(columns)}", "detections", columns)
    # SQLite has no trigram index, and cannot rename a constraint.
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER INDEX ix_conversations_words RENAME TO ix_conversations_search_text")
        for name in ("pk_{}", "fk_{}_conversation_id", "fk_{}_run_id"):
            old_name, new_name = name.format("sightings"), name.format("detections")
            op.execute(f"ALTER TABLE detections RENAME CONSTRAINT {old_name} TO {new_name}")
