"""The per-chat queue of entries from a participant's browser to the worker that runs the chat."""

from collections.abc import Mapping

from pydantic import TypeAdapter
from sqlalchemy import select

from hubbub.core.encryption import decrypt_text, encrypt_text
from hubbub.core.json_codec import decode_json
from hubbub.core.masking.masker import SecretMasker
from hubbub.db.database import Session
from hubbub.db.tables.chats import ChatRow, InboxRow
from hubbub.schemas.chats import BaseChatEntry, ChatEntry, RatingEntry

_ENTRY_ADAPTER: TypeAdapter[ChatEntry] = TypeAdapter(ChatEntry)


def append_entry(session: Session, chat: ChatRow, entry: ChatEntry) -> None:
    """Store `entry` encrypted. The caller must hold the chat's lock, so that entries become visible in order."""
    encrypted_entry = encrypt_text(session.settings, entry.model_dump_json())
    chat.received, chat.size = chat.received + 1, chat.size + len(encrypted_entry)
    session.add(
        InboxRow(chat_id=chat.id, number=chat.received, key=entry.key, kind=entry.kind, encrypted_entry=encrypted_entry)
    )


def load_entries(session: Session, chat_id: str, *kinds: str, after: int = 0) -> dict[int, ChatEntry]:
    """Return the chat's entries numbered above `after`, by number in ascending order. `kinds` filters them."""
    query = select(InboxRow.number, InboxRow.encrypted_entry).where(
        InboxRow.chat_id == chat_id, InboxRow.number > after
    )
    rows = session.execute((query.where(InboxRow.kind.in_(kinds)) if kinds else query).order_by(InboxRow.number))
    return {
        number: _ENTRY_ADAPTER.validate_json(decrypt_text(session.settings, encrypted_entry))
        for number, encrypted_entry in rows
    }


def load_new_entries(session: Session, last_read_numbers: Mapping[str, int]) -> dict[str, dict[int, ChatEntry]]:
    """Return the entries after each chat's number in `last_read_numbers`, by chat id."""
    counts = (
        session.connection()
        .execute(select(ChatRow.id, ChatRow.received).where(ChatRow.id.in_(last_read_numbers)))
        .all()
    )
    return {
        chat_id: load_entries(session, chat_id, after=last_read_numbers[chat_id])
        for chat_id, entry_count in counts
        if entry_count > last_read_numbers[chat_id]
    }


def load_latest_ratings(session: Session, chat_id: str) -> dict[int, RatingEntry]:
    """Return the latest rating of each turn, by turn number."""
    entries = load_entries(session, chat_id, "rate").values()
    return {entry.turn: entry for entry in entries if isinstance(entry, RatingEntry)}


def mask_entry[E: BaseChatEntry](entry: E, mask: SecretMasker) -> E:
    return entry.model_copy(update=decode_json(mask(entry.model_dump_json(include={"text", "comment", "content"}))))
