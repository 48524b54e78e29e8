"""Finding kinds whose text varies without bound. Each category keeps a few findings and one overflow finding."""

from typing import NamedTuple

from hubbub.core.identifiers import compute_fingerprint
from hubbub.schemas.detections import Detection


class FindingCategory(NamedTuple):
    overflow_title: str
    """The title of the finding that collects the category's remaining detections."""
    theme_title_template: str | None
    """The title of a theme's finding. None if the category is not grouped by theme."""


CATEGORIES = {
    "goal-failed": FindingCategory("Assorted goals were not met", None),
    "missing-capability": FindingCategory("Users asked for assorted things that no tool offers", "No tool offers: {}"),
    "unsupported-claim": FindingCategory("The assistant made assorted unsupported claims", "Unsupported claims: {}"),
    "low-rating/simulated": FindingCategory(
        "Assorted complaints of simulated users", "Simulated users complain about: {}"
    ),
    "low-rating/human": FindingCategory("Assorted complaints of people", "People complain about: {}"),
}


def get_category_name(detection: Detection) -> str | None:
    name = f"{detection.kind}/{detection.rated_by}" if detection.rated_by else detection.kind
    return name if name in CATEGORIES and not (detection.from_local_model or detection.judge_hypothesis) else None


def compute_overflow_fingerprint(category: str) -> str:
    return compute_fingerprint("pool", category)
