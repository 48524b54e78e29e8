"""The connection test: connect, and list the tools."""

import asyncio

from hubbub.schemas.job_payloads import ConnectionFault, ConnectionTestFailure, ConnectionTestSuccess, TokenPrice
from hubbub.schemas.suite.suite import Suite
from hubbub_workers.context import RunEnvironment, TraceRecorder
from hubbub_workers.llm.prices import get_model_price
from hubbub_workers.mcp_client import ServerFaultError
from hubbub_workers.probes.check import fetch_server_info

CONNECT_TIMEOUT_SECONDS = 60


async def run_connection_test_job(
    environment: RunEnvironment, record_trace: TraceRecorder
) -> ConnectionTestSuccess | ConnectionTestFailure:
    suite = environment.suite
    timeout = suite.timeout or CONNECT_TIMEOUT_SECONDS
    async with record_trace(["spec"], "connection test") as trace:
        try:
            info, listed = await fetch_server_info(
                suite.server, network=environment.network, trace=trace, timeout=timeout
            )
        except ServerFaultError as error:
            return ConnectionTestFailure(fault=ConnectionFault.model_validate(error.fault, from_attributes=True))
    return ConnectionTestSuccess(
        transport=info.transport,
        protocol=info.protocol,
        ms=round(info.ms),
        server=info.server,
        instructions=info.instructions,
        tools=listed.tools,
        prices=await asyncio.to_thread(get_token_prices, suite),
    )


def get_token_prices(suite: Suite) -> dict[str, TokenPrice]:
    """Return the list price of each of the suite's models that has one."""
    roles = suite.resolve_role_models()
    models = {roles.user, roles.judge, *roles.assistant}
    rates = {model: price.get_rates(0) for model in models if model and (price := get_model_price(model))}
    return {model: TokenPrice(input=rate.input, output=rate.output) for model, rate in rates.items()}
