"""Plans each generated persona's identity, behaviours and number of goals."""

from collections.abc import Mapping
from dataclasses import dataclass

from hubbub.schemas.suite.identity import Identity

GOALS_PER_PERSONA = 3
# `changes-mind` and `asks-for-more` are not assigned: a goal states its own correction or unsupported request.
_BEHAVIOURS: tuple[list[str], ...] = (
    ["terse"],
    ["blunt"],
    ["vague", "digresses"],
    ["typos", "blunt"],
    [],
    ["terse", "typos"],
    ["vague", "blunt"],
)
_LANGUAGES = ("Spanish", "German", "Japanese", "Portuguese")
_LOW_RATING_LIMITS = (3, 2, 3, 4, 2)


@dataclass
class PersonaSpec:
    identity: str | None
    behaviours: list[str]
    language: str | None
    patience: int
    goal_count: int


def plan_personas(count: int, identities: Mapping[str, Identity], start_index: int = 0) -> list[PersonaSpec]:
    """Return `count` specs, which alternate between `identities`. `start_index` is the number of existing personas."""
    names: list[str | None] = [*sorted(identities, key=lambda name: identities[name].restricted)] or [None]
    # A restricted identity can use fewer tools, so one of its goals moves to an unrestricted one.
    goal_count_shift = int(len({identity.restricted for identity in identities.values()}) > 1)
    specs = []
    for index in range(start_index, start_index + count):
        name = names[(index - start_index) % len(names)]
        behaviours = list(_BEHAVIOURS[index % len(_BEHAVIOURS)])
        is_restricted = name is not None and identities[name].restricted
        specs.append(
            PersonaSpec(
                identity=name,
                behaviours=behaviours,
                language=None if behaviours else _LANGUAGES[index // len(_BEHAVIOURS) % len(_LANGUAGES)],
                patience=_LOW_RATING_LIMITS[index % len(_LOW_RATING_LIMITS)],
                goal_count=GOALS_PER_PERSONA + (-goal_count_shift if is_restricted else goal_count_shift),
            )
        )
    return specs
