"""Exceptions of model calls. No message contains a provider's API key."""

from hubbub.core.errors import HubbubError


class ModelError(HubbubError):
    code = "model-failed"


class ProviderUnavailableError(ModelError):
    """No further call can succeed: a missing or invalid key, an unknown model, no credit, or a prolonged outage."""

    code = "provider-stopped"


class BudgetExceededError(ModelError):
    code = "budget-spent"


class ModelCallError(ModelError):
    """This call failed permanently. Other calls may still succeed."""


class ContextWindowError(ModelCallError):
    pass


class ToolsRejectedError(ModelCallError):
    """The provider rejected a tool's name or schema. The message quotes the provider's error."""


class InvalidReplyError(ModelCallError):
    """The model's reply did not match the requested schema."""
