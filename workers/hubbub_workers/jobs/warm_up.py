"""Prepares a preview's model while the guest reads the introduction. It makes no provider request."""

from hubbub_workers.context import ModelAccess


async def run_warm_up_job(models: ModelAccess) -> None:
    [model] = models.roles.assistant
    await models.prepare_models([model])
    await models.warm_up_model(model)
