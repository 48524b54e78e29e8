"""The state machine of a finding: new, recurring, resolved and regressed."""

from collections import Counter
from dataclasses import dataclass, field
from math import ceil, log, prod
from typing import Annotated

from pydantic import Field

from hubbub.schemas import finding_kinds
from hubbub.schemas.base import StoredDataclass
from hubbub.schemas.findings import FindingState

RESOLUTION_P_VALUE = 0.05
"""An intermittent finding is resolved once the probability of no occurrence at its earlier rate is at most this."""


@dataclass
class RunObservation(StoredDataclass):
    """One run's evidence about one finding."""

    probed_clients: Annotated[list[str], Field(alias="probed")] = field(default_factory=list)
    """The clients under which the check tested for the finding."""
    detected_clients: Annotated[list[str], Field(alias="shown")] = field(default_factory=list)
    """The clients under which the check detected it."""
    conversation_counts: Annotated[dict[str, list[int]], Field(alias="talks")] = field(default_factory=dict)
    """The counts of affected and of exposed conversations, by client."""
    is_tool_removed: Annotated[bool, Field(alias="removed")] = False
    """Whether the server no longer lists the finding's tool."""
    reused_count: Annotated[int, Field(alias="reused")] = 0
    """The exposed conversations in `conversation_counts` that an incremental run reused."""

    @property
    def seen(self) -> bool:
        return bool(self.detected_clients) or any(affected for affected, _ in self.conversation_counts.values())

    @property
    def clients(self) -> list[str]:
        """The affected clients or, if there are none, the tested clients."""
        affected_clients = {
            *self.detected_clients,
            *(client for client, (affected, _) in self.conversation_counts.items() if affected),
        }
        return sorted(affected_clients or {*self.probed_clients, *self.conversation_counts})


class FindingLifecycle:
    def __init__(self, kind: str) -> None:
        self.state: FindingState | None = None
        self._is_client_specific = kind in finding_kinds.CLIENT_SPECIFIC_KINDS
        self._deterministic_clients: set[str] = set()
        """The clients under which a check detects the finding."""
        self._occurrence_rates: dict[str, float] = {}
        """The occurrence rate for each client under which only conversations detect the finding."""
        self._untested_clients: set[str] = set()
        self._absence_probability = 1.0

    @property
    def is_open(self) -> bool:
        return self.state not in (None, "resolved")

    @property
    def deterministic_clients(self) -> frozenset[str]:
        return frozenset(self._deterministic_clients)

    def count_required_conversations(self) -> Counter[str]:
        """Return, by client key, how many more conversations without an occurrence would resolve the finding."""
        if not self._occurrence_rates:
            return Counter()
        counts = Counter(sorted(self._untested_clients))
        probability = self._absence_probability * prod(1 - self._occurrence_rates[key] for key in counts)
        if probability > RESOLUTION_P_VALUE:
            # The client with the highest rate supplies the most evidence per conversation.
            key, rate = max(self._occurrence_rates.items(), key=lambda item: item[1])
            counts[key] += ceil(log(RESOLUTION_P_VALUE / probability, 1 - rate))
        return counts

    def is_relevant_observation(self, observation: RunObservation) -> bool:
        """Return whether `observation`, from a run without the finding, is evidence of its absence."""
        probed_keys, counts_by_key = (
            self._get_client_keys(observation.probed_clients),
            self._group_conversation_counts(observation),
        )
        return self.is_open and bool(
            observation.is_tool_removed
            or probed_keys & self._deterministic_clients
            or counts_by_key.keys() & self._occurrence_rates.keys()
        )

    def apply_observation(self, observation: RunObservation) -> FindingState | None:
        self._deterministic_clients -= self._get_client_keys(observation.probed_clients)
        if observation.seen:
            self._record_presence(observation)
        elif self.is_open:
            self._record_absence(observation)
        return self.state

    def _record_presence(self, observation: RunObservation) -> None:
        self._deterministic_clients |= self._get_client_keys(observation.detected_clients)
        # The denominator is incremented, since 1 of 1 does not establish a rate of 100%.
        self._occurrence_rates |= {
            key: affected / (exposed + 1)
            for key, (affected, exposed) in self._group_conversation_counts(observation).items()
            if affected
        }
        self._occurrence_rates = {
            key: rate for key, rate in self._occurrence_rates.items() if key not in self._deterministic_clients
        }
        self._absence_probability, self._untested_clients = 1, set(self._occurrence_rates)
        self.state = "recurring" if self.is_open else "regressed" if self.state else "new"

    def _record_absence(self, observation: RunObservation) -> None:
        for key, (_, exposed) in self._group_conversation_counts(observation).items():
            self._absence_probability *= (1 - self._occurrence_rates.get(key, 0)) ** exposed
            self._untested_clients.discard(key)
        if observation.is_tool_removed or (
            self._absence_probability <= RESOLUTION_P_VALUE and not self._untested_clients
        ):
            self._occurrence_rates = {}
        if observation.is_tool_removed or not (self._deterministic_clients or self._occurrence_rates):
            self._deterministic_clients, self.state = set(), "resolved"

    def _get_client_keys(self, clients: list[str]) -> set[str]:
        return {client if self._is_client_specific else "" for client in clients}

    def _group_conversation_counts(self, observation: RunObservation) -> dict[str, list[int]]:
        if self._is_client_specific or not observation.conversation_counts:
            return observation.conversation_counts
        return {"": [sum(column) for column in zip(*observation.conversation_counts.values(), strict=True)]}
