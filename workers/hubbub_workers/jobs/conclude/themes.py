"""Asks the judge for themes and their keywords. Code then assigns the texts, and drops unsupported themes."""

import asyncio
import logging

from pydantic import BaseModel

from hubbub.core.json_codec import format_json
from hubbub.core.masking.masker import SecretMasker
from hubbub.core.text import format_excerpt
from hubbub.db.database import Session
from hubbub.db.tables.runs import RunRow
from hubbub.findings.categories import CATEGORIES
from hubbub.findings.theme_assignment import get_domain_stems, list_unthemed_texts
from hubbub.findings.themes import Theme, build_theme
from hubbub.schemas.suite.suite import LOCAL_MODEL
from hubbub.schemas.trace import Trace
from hubbub_workers.context import DatabaseAccess, ModelAccess
from hubbub_workers.llm.errors import ModelError
from hubbub_workers.prompts import render_prompt

log = logging.getLogger(__name__)
MIN_THEME_TEXTS = 6
MAX_THEME_TEXTS = 150
THEME_TIMEOUT_SECONDS = 30


class ProposedTheme(BaseModel):
    title: str
    keywords: list[str]


class ThemesResponse(BaseModel):
    themes: list[ProposedTheme]


async def propose_themes(
    run_id: str, database: DatabaseAccess, models: ModelAccess, mask: SecretMasker
) -> dict[str, list[Theme]]:
    """Return themes by category. If the judge's first attempt fails, the texts are grouped by their words alone."""
    if (judge := models.roles.judge) in (None, LOCAL_MODEL):
        return {}
    texts = await database.run_read(lambda session: _load_unthemed_texts(session, run_id))
    if not texts:
        return {}
    domain_stems = await database.run_read(lambda session: get_domain_stems(session, session.get_one(RunRow, run_id)))
    proposals_by_category = await asyncio.gather(
        *(_request_themes(models, str(judge), remarks) for remarks in texts.values())
    )
    return {
        category: [
            build_theme(format_excerpt(mask(proposal.title), 80), proposal.keywords[:40], domain_stems)
            for proposal in proposals[:8]
        ]
        for category, proposals in zip(texts, proposals_by_category, strict=True)
    }


def _load_unthemed_texts(session: Session, run_id: str) -> dict[str, list[str]]:
    run = session.get_one(RunRow, run_id)
    texts = {
        name: list(dict.fromkeys(list_unthemed_texts(session, run, name)))
        for name, category in CATEGORIES.items()
        if category.theme_title_template
    }
    return {name: remarks[:MAX_THEME_TEXTS] for name, remarks in texts.items() if len(remarks) >= MIN_THEME_TEXTS}


async def _request_themes(models: ModelAccess, judge: str, remarks: list[str]) -> list[ProposedTheme]:
    messages = [
        {"role": "system", "content": render_prompt("themes")},
        {"role": "user", "content": format_json(remarks, indent=0)},
    ]
    try:
        async with asyncio.timeout(THEME_TIMEOUT_SECONDS):
            await models.prepare_models([judge])
            client = models.client.copy_without_retries()
            response = await client.complete_structured(
                "judge", judge, messages, ThemesResponse, trace=Trace(), max_tokens=1200
            )
    except (ModelError, TimeoutError) as error:
        log.info("the judge's theme request failed: %s", error)
        return []
    return [proposal for proposal in response.themes if proposal.title.strip()]
