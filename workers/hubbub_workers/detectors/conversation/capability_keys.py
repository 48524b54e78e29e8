"""Reduces the judge's name for a missing operation to a key that most other wordings of it share."""

from hubbub.findings.themes import extract_stems
from hubbub_workers.inspection.server_model import OPERATION_BY_VERB, PREPOSITIONS


def compute_capability_key(operation: str) -> str:
    """Return `VERB OBJECT:QUALIFIERS`. "Change a ticket's priority" gives `update prioriti:ticket`."""
    verb, *words = operation.casefold().split() or [""]
    verb = _normalize_verb(verb)
    if verb not in ("list", "get"):
        # Before the object of a write, a participle states a precondition, as in "reopen a closed ticket".
        words = [word for word in words[:-1] if not (word.endswith("ed") or word == "existing")] + words[-1:]
    object_end = next((index for index, word in enumerate(words) if word in PREPOSITIONS), len(words))
    stems = list(extract_stems(" ".join(words)))
    object_stems = (list(extract_stems(" ".join(words[:object_end]))) or stems)[-1:]
    qualifiers = sorted(stem for stem in stems if stem not in object_stems)
    return f"{' '.join([verb, *object_stems])}:{' '.join(qualifiers)}"


def _normalize_verb(verb: str) -> str:
    """Map synonyms, such as "edit" and "change", to their operation, and any other verb to its stem."""
    forms = (verb, verb.removesuffix("ing"), verb.removesuffix("ing") + "e")
    operation = next(filter(None, map(OPERATION_BY_VERB.get, forms)), None)
    return operation or " ".join(extract_stems(verb)) or verb.replace(":", "")
