"""Assigns each categorised detection to a finding: its theme's, its own, or the category's overflow finding."""

import re
from collections import Counter

from sqlalchemy import bindparam, case, func, select, update

from hubbub.core.identifiers import compute_fingerprint
from hubbub.db.database import Session
from hubbub.db.tables.findings import DetectionRow, FindingRow, ThemeRow
from hubbub.db.tables.runs import RunRow
from hubbub.findings.categories import CATEGORIES, compute_overflow_fingerprint
from hubbub.findings.themes import Theme, discover_themes, extract_stems, find_nearest_theme
from hubbub.schemas.runs import RunKind

MAX_FINDINGS_PER_CATEGORY = 5
"""The overflow finding is not counted."""


def regroup_detections(session: Session, run: RunRow, proposed_themes: dict[str, list[Theme]]) -> None:
    """Reassign the run's categorised detections to findings.

    A theme in `proposed_themes` is stored if at least two unthemed texts match it. A trial stores no themes.
    """
    categories_query = select(DetectionRow.category).where(
        DetectionRow.run_id == run.id, DetectionRow.category.is_not(None)
    )
    for category in map(str, session.scalars(categories_query.distinct()).all()):
        texts_by_root = _count_detection_texts(session, run, category)
        group_by_root = {root: root for root in texts_by_root}
        if CATEGORIES[category].theme_title_template:
            if run.kind != RunKind.TRIAL:
                _add_themes(session, run, category, proposed_themes.get(category, []))
            themes_by_fingerprint = _load_themes(session, run, category)
            theme_fingerprints, themes = list(themes_by_fingerprint), list(themes_by_fingerprint.values())
            group_by_root |= {
                root: theme_fingerprints[theme_index]
                for root, (text, _) in texts_by_root.items()
                if (theme_index := find_nearest_theme(text, themes)) is not None
            }
        group_sizes = Counter[str]()
        for root, (_, count) in texts_by_root.items():
            group_sizes[group_by_root[root]] += count
        _assign_findings(
            session,
            run,
            group_by_root,
            _select_largest_groups(group_sizes, _load_open_fingerprints(session, run)),
            compute_overflow_fingerprint(category),
        )


def list_unthemed_texts(session: Session, run: RunRow, category: str) -> list[str]:
    """Return the texts that match no stored theme. A text that occurs in several conversations is listed twice."""
    themes = list(_load_themes(session, run, category).values())
    texts_by_root = _count_detection_texts(session, run, category).values()
    return [
        text for text, count in texts_by_root if find_nearest_theme(text, themes) is None for _ in range(min(count, 2))
    ]


def get_domain_stems(session: Session, run: RunRow) -> set[str]:
    """Return the stems of the server's tool names. A run without a check uses the project's latest check."""
    check_results = select(RunRow.checked).where(RunRow.project_id == run.project_id, RunRow.checked.is_not(None))
    check_result = run.checked or session.scalar(check_results.order_by(RunRow.created.desc()).limit(1))
    tools = check_result.tools if check_result else []
    return set(extract_stems(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", " ".join(tool["name"] for tool in tools))))


def _count_detection_texts(session: Session, run: RunRow, category: str) -> dict[str, tuple[str, int]]:
    """Return each text and its conversation count, by root fingerprint."""
    query = select(DetectionRow.root_fingerprint, func.min(DetectionRow.text), func.count())
    query = query.where(DetectionRow.run_id == run.id, DetectionRow.category == category)
    rows = session.connection().execute(
        query.group_by(DetectionRow.root_fingerprint).order_by(DetectionRow.root_fingerprint)
    )
    return {root: (text, count) for root, text, count in rows}


def _load_themes(session: Session, run: RunRow, category: str) -> dict[str, Theme]:
    query = select(ThemeRow).where(ThemeRow.project_id == run.project_id, ThemeRow.category == category)
    return {
        row.fingerprint: Theme(row.title, row.keywords) for row in session.scalars(query.order_by(ThemeRow.position))
    }


def _add_themes(session: Session, run: RunRow, category: str, proposed_themes: list[Theme]) -> None:
    if len(texts := list_unthemed_texts(session, run, category)) < 2:
        return
    theme_indexes = [find_nearest_theme(text, proposed_themes) for text in texts]
    accepted_themes = [
        theme for theme_index, theme in enumerate(proposed_themes) if theme_indexes.count(theme_index) > 1
    ]
    unmatched_texts = [text for text in texts if find_nearest_theme(text, accepted_themes) is None]
    first_position = len(_load_themes(session, run, category))
    rows = [
        {
            "fingerprint": compute_fingerprint("theme", category, *sorted(theme.keywords)),
            "position": position,
            **vars(theme),
        }
        for position, theme in enumerate(
            accepted_themes + discover_themes(unmatched_texts, get_domain_stems(session, run)), first_position
        )
    ]
    session.insert_missing_rows(ThemeRow, [{**row, "project_id": run.project_id, "category": category} for row in rows])


def _load_open_fingerprints(session: Session, run: RunRow) -> set[str]:
    query = select(FindingRow.latest).where(FindingRow.project_id == run.project_id, FindingRow.state != "resolved")
    return {latest["fingerprint"] for latest in session.scalars(query) if latest}


def _select_largest_groups(group_sizes: Counter[str], open_fingerprints: set[str]) -> set[str]:
    """Open findings count double, so that random variation does not change the selection between runs."""
    if len(group_sizes) <= MAX_FINDINGS_PER_CATEGORY:
        return set(group_sizes)
    scores = Counter({group: size * (2 if group in open_fingerprints else 1) for group, size in group_sizes.items()})
    return {group for group, score in scores.most_common(MAX_FINDINGS_PER_CATEGORY) if score > 1}


def _assign_findings(
    session: Session, run: RunRow, group_by_root: dict[str, str], selected_groups: set[str], overflow_fingerprint: str
) -> None:
    parameters = [
        {
            "matched_root": root,
            "target_group": group,
            "target_finding": group if group in selected_groups else overflow_fingerprint,
        }
        for root, group in group_by_root.items()
    ]
    statement = update(DetectionRow).where(
        DetectionRow.run_id == run.id, DetectionRow.root_fingerprint == bindparam("matched_root")
    )
    theme_fingerprint = case(
        (DetectionRow.is_consequence, DetectionRow.theme_fingerprint), else_=bindparam("target_group")
    )
    session.connection().execute(
        statement.values(finding=bindparam("target_finding"), theme_fingerprint=theme_fingerprint), parameters
    )
