"""The interface to all model providers. Importing it does not import litellm."""

from hubbub_workers.llm.client import BudgetReserver, ModelClient
from hubbub_workers.llm.provider_pool import ProviderPool
from hubbub_workers.llm.reply import ModelReply

__all__ = ["BudgetReserver", "ModelClient", "ModelReply", "ProviderPool"]
