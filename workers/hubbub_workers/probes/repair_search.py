"""Groups a tool's failed calls by error, and decides which of them to repair next."""

from collections.abc import Callable, Iterator

from hubbub_workers.inspection.failure_causes import compute_error_signature
from hubbub_workers.inspection.json_schema import get_required_names
from hubbub_workers.inspection.text import contains_term, split_words
from hubbub_workers.inspection.tool_calls import ToolCallContext
from hubbub_workers.probes.arguments.value_policy import is_generated_value
from hubbub_workers.probes.arguments.variants import Probe

_OPTIONAL_ARGUMENT_COST = 5
"""In repaired calls. An optional argument that no error asked for is more likely to cause errors than to avoid them."""
_MAX_INITIAL_COST = 15


class FailureIndex:
    """The first failed call with each error."""

    def __init__(self) -> None:
        self.calls: list[ToolCallContext] = []
        self._calls_by_signature: dict[tuple[str, ...], ToolCallContext] = {}
        self._initial_costs: dict[ToolCallContext, int] = {}

    @property
    def distinct_calls(self) -> list[ToolCallContext]:
        return list(self._calls_by_signature.values())

    def add_failure(self, failure: ToolCallContext) -> None:
        self.calls.append(failure)
        if (signature := _compute_signature(failure)) not in self._calls_by_signature:
            self._initial_costs[failure] = self._compute_initial_cost(failure)
            self._calls_by_signature[signature] = failure

    def get_best_failures(self, count: int) -> list[ToolCallContext]:
        """The `count` failures that are most likely to be close to a working call."""
        return sorted(self._initial_costs, key=lambda each: (self._initial_costs[each], -each.call.seq))[:count]

    def iter_repairs(self, generate_repairs: Callable[[ToolCallContext], Iterator[Probe]]) -> Iterator[Probe]:
        """A best-first search, which includes the failures that are added while it runs.

        Each repair adds to the cost of its failure, so a new error, which shows progress, is repaired first.
        """
        repairs: dict[ToolCallContext, Iterator[Probe]] = {}
        costs: dict[ToolCallContext, int] = {}
        while True:
            for failure, cost in self._initial_costs.items():
                if failure not in repairs:
                    repairs[failure], costs[failure] = generate_repairs(failure), cost
            if not costs:
                return
            best = min(reversed(costs), key=costs.__getitem__)
            costs[best] += 1
            if probe := next(repairs[best], None):
                yield probe
            else:
                del costs[best]

    def _compute_initial_cost(self, failure: ToolCallContext) -> int:
        """The first failure has only the arguments that every call needs."""
        needed_names = {*get_required_names(failure.schema), *self.calls[0].arguments}
        unrequested_names = [
            name
            for name in failure.arguments.keys() - needed_names
            if not any(name not in each.arguments and contains_term(each.message, name) for each in self._initial_costs)
        ]
        return min(_OPTIONAL_ARGUMENT_COST * len(unrequested_names), _MAX_INITIAL_COST)


def _compute_signature(failure: ToolCallContext) -> tuple[str, ...]:
    """The words of the error, except those of the call's values."""
    value_words = {word for value in failure.argument_values for word in split_words(str(value).lower())}
    words = split_words(compute_error_signature(failure).lower())
    return tuple(word for word in words if word not in value_words and not is_generated_value(word))
