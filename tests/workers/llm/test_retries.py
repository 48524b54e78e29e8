import asyncio
import random
import socket
import threading
from email.utils import formatdate
from time import monotonic, time

import pytest

from hubbub_workers.llm.errors import ModelCallError, ProviderUnavailableError
from hubbub_workers.llm.provider_errors import extract_retry_delay
from hubbub_workers.llm.rate_limiter import AdaptiveLimiter
from tests.support.scripted_model import DEFAULT_QUESTION, RawResponse, build_error_response


@pytest.mark.parametrize("on_text", [None, len], ids=["direct", "acompletion"])
async def test_retry_after_delays_only_the_rejected_call(model, model_caller, on_text):
    refused, times = threading.Event(), []

    def script(body):
        times.append(monotonic())
        if refused.is_set():
            return None
        refused.set()
        return build_error_response(429, retry_after=1.1)

    model.script = script
    retried_task = asyncio.create_task(model_caller.complete_chat(on_text=on_text))
    await asyncio.to_thread(refused.wait)
    await model_caller.complete_chat()
    await retried_task
    assert [call.retries for call in model_caller.calls] == [0, 1]
    assert times[2] - times[0] >= 1.1


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "7"}, "", 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, "", 0.25),
        ({}, '{"details": [{"retryDelay": "34s"}]}', 34),
        ({"retry-after": "soon"}, "", None),
    ],
)
def test_the_retry_delay_is_parsed_in_each_provider_s_format(headers, body, seconds):
    assert extract_retry_delay(headers, body) == seconds


def test_retry_after_can_be_a_date():
    assert extract_retry_delay({"retry-after": formatdate(time() + 1000, usegmt=True)}, "") == pytest.approx(
        1000, abs=100
    )


@pytest.mark.parametrize(
    "fault", [build_error_response(529, retry_after=0), RawResponse(b"<html>"), RawResponse({"error": {"code": 502}})]
)
async def test_a_transient_error_is_retried(model, model_caller, fault):
    model.queue_responses(fault)
    assert (await model_caller.complete_chat()).text == DEFAULT_QUESTION


async def test_persistent_failures_stop_the_run(model, model_caller):
    model_caller.providers.retry_timeout_seconds = 0.5
    model.script = lambda body: build_error_response(429, "Rate limit reached", retry_after=3600)
    errors = await asyncio.gather(*(model_caller.complete_chat() for _ in range(5)), return_exceptions=True)
    assert all(isinstance(error, ProviderUnavailableError) and "Rate limit reached" in str(error) for error in errors)
    assert len(model_caller.budget.settled) == 5


async def test_a_client_without_retries_sends_one_request(model, model_caller):
    model_caller.models = model_caller.models.copy_without_retries()
    model.queue_responses(build_error_response(503))
    with pytest.raises(ProviderUnavailableError, match="HTTP 503"):
        await model_caller.complete_chat()
    assert len(model.requests) == 1


async def test_an_address_that_never_answers_stops_the_run(model, model_caller, monkeypatch):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://user:hunter22@127.0.0.1:{closed_socket.getsockname()[1]}/v1")
        model_caller.providers.retry_timeout_seconds = 1
        with pytest.raises(ProviderUnavailableError, match="No response from") as raised:
            await model_caller.complete_chat()
    assert "hunter22" not in str(raised.value)


async def test_one_persistently_failing_call_does_not_stop_the_run(model, model_caller):
    model_caller.providers.retry_timeout_seconds = 1.5
    model.script = lambda body: build_error_response(500, retry_after=0.2) if body["max_tokens"] == 13 else None
    failing_task = asyncio.create_task(model_caller.complete_chat(max_tokens=13))
    while not failing_task.done():
        await model_caller.complete_chat()
        await asyncio.wait([failing_task], timeout=0.05)
    assert type(failing_task.exception()) is ModelCallError


async def test_a_cancelled_call_releases_its_reservation(model, model_caller):
    arrived, release = threading.Event(), threading.Event()
    model.script = lambda body: arrived.set() or (release.wait() and None)
    call = asyncio.create_task(model_caller.complete_chat())
    await asyncio.to_thread(arrived.wait)
    call.cancel()
    await asyncio.wait([call])
    release.set()
    assert model_caller.budget.settled == [(*model_caller.budget.reserved[0], None)]


class LoadSimulation:
    """100 callers share a limiter and a provider of limited capacity. Time is counted in event loop iterations."""

    def __init__(self, capacity):
        self.capacity, self.limiter, self.random = capacity, AdaptiveLimiter(), random.Random(0)
        self.in_flight, self.rejection_count, self.concurrency_samples = 0, 0, []

    async def run_calls(self, call_count):
        self.rejection_count, self.concurrency_samples = 0, []

        async def run_caller():
            while len(self.concurrency_samples) < call_count:
                await self.attempt_call()

        await asyncio.gather(*(run_caller() for _ in range(100)))
        return self.rejection_count / (self.rejection_count + call_count), sum(self.concurrency_samples) / len(
            self.concurrency_samples
        )

    async def attempt_call(self):
        await self.limiter.acquire_slot()
        if self.in_flight >= self.capacity or self.random.random() < 0.1:
            self.rejection_count += 1
            await yield_to_event_loop(1)
            self.limiter.record_rejection()
            self.limiter.release_slot()
            await yield_to_event_loop(50)
            return
        self.in_flight += 1
        self.concurrency_samples.append(self.in_flight)
        await yield_to_event_loop(self.random.randint(15, 25))
        self.in_flight -= 1
        self.limiter.record_success()
        self.limiter.release_slot()


async def yield_to_event_loop(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def test_the_limit_falls_on_rejections_and_recovers():
    simulation = LoadSimulation(capacity=20)
    rejection_rate, mean_concurrency = await simulation.run_calls(1400)
    assert rejection_rate < 0.3
    assert mean_concurrency > 15
    simulation.capacity = 1000
    _, mean_concurrency = await simulation.run_calls(1400)
    assert mean_concurrency > 50


async def test_a_cancelled_waiter_holds_no_slot():
    limiter = AdaptiveLimiter()
    await limiter.acquire_slot()
    for _ in range(5):
        limiter.record_rejection()
    early, late, last = (asyncio.create_task(limiter.acquire_slot()) for _ in range(3))
    await yield_to_event_loop(1)
    assert not last.done()
    early.cancel()
    limiter.release_slot()
    late.cancel()
    await last
