"""Converts the traffic that a proxy forwards to a masked trace. A failure here never affects the forwarding."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from threading import RLock
from typing import NamedTuple

from hubbub import Json
from hubbub.core.masking.masker import SecretMasker
from hubbub.schemas.events import ConversationKind, EndedEvent, StartedEvent, TraceEvent
from hubbub.schemas.trace import Trace
from hubbub_workers.mcp_client import NetworkContext
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.masked_decoding import decode_masked_json
from hubbub_workers.mcp_client.recorder import TrafficRecorder, UnreadableMessageError
from hubbub_workers.recording.exchanges import ExchangeTracker, TimeoutLookup, TransportName

log = logging.getLogger(__name__)


class _MaskingContext(NetworkContext):
    """A proxy learns some secrets only from the client's requests, so the masker is replaceable."""

    proxy_mask = SecretMasker()

    def mask_secrets(self, text: str) -> str:
        return self.proxy_mask(text)


class RecordingUpdate(NamedTuple):
    events: list[TraceEvent]
    """The events since the previous update."""
    client_info: Json


class TrafficTap:
    """Threads must call the `record_` methods through `observe_traffic`."""

    def __init__(
        self,
        transport: TransportName,
        secrets: Iterable[str],
        get_timeout: TimeoutLookup,
        send_update: Callable[[RecordingUpdate], None],
    ) -> None:
        """`send_update` receives each event before the traffic that caused it is forwarded."""
        self._get_timeout, self._send_update = get_timeout, send_update
        self._sent_event_count = 0
        self._trace = Trace()
        self._trace.add_event(StartedEvent(kind=ConversationKind.RECORDING, clients=[]))
        self._lock = RLock()
        self._network = _MaskingContext()
        self._secrets: set[str] = set()
        self._is_stopped = False
        self.add_secrets(secrets)
        self.connections = [self._create_tracker(transport, 0)]

    def add_secrets(self, secrets: Iterable[str]) -> None:
        if new_secrets := set(secrets) - self._secrets:
            self._secrets |= new_secrets
            self._network.proxy_mask = SecretMasker(self._secrets)

    def observe_traffic(self, record: Callable[[], object]) -> None:
        """Calls `record` under the lock. If it raises, as when a size limit is exceeded, the recording ends."""
        with self._lock:
            try:
                if not self._is_stopped:
                    record()
                    self._send_new_events()
            except Exception as error:
                reason = "a size limit was exceeded" if isinstance(error, TransportError) else repr(error)
                detail = self._network.mask_secrets(f"The recording ended early, because {reason}.")
                log.warning("%s Traffic is still forwarded.", detail)
                self.end_recording(EndedEvent(ending="interrupted", detail=detail))

    def end_recording(self, ended: EndedEvent) -> None:
        with self._lock:
            if not self._is_stopped:
                self._is_stopped = True
                for tracker in self.connections:
                    tracker.cancel_requests(list(tracker.client_requests))
                    tracker.flush_tool_pages(more=True)
                self._trace.add_event(ended)
                with suppress(OSError):
                    self._send_new_events()

    def record_client_frame(self, data: bytes, tracker: ExchangeTracker | None = None) -> list[Json]:
        """Returns the frame's masked messages. Without `tracker`, the frame belongs to the latest connection."""
        text, value = data.decode(errors="replace"), None
        with suppress(TransportError):
            value, _ = decode_masked_json(text, self._network.mask_secrets)
        messages = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
        tracker = tracker or self.connections[-1]
        if tracker.connected and any(message.get("method") == "initialize" for message in messages):
            self.connections.append(tracker := self._create_tracker(tracker.transport, len(self.connections)))
        tracker.recorder.record_sent(text.encode())
        for message in messages:
            tracker.handle_client_message(message)
        return messages

    def record_server_frame(self, data: bytes, tracker: ExchangeTracker | None = None) -> None:
        tracker = tracker or self.connections[-1]
        try:
            messages = tracker.recorder.record_received(data, stdout=tracker.transport == "stdio")
        except UnreadableMessageError as failure:
            tracker.fail_requests(failure, [repr(failure.request_id)])
            return
        for message in messages:
            tracker.handle_server_message(message, len(data))

    def _send_new_events(self) -> None:
        if events := self._trace.events[self._sent_event_count :]:
            self._sent_event_count += len(events)
            client_info = next((tracker.client_info for tracker in self.connections if tracker.client_info), {})
            self._send_update(RecordingUpdate(events, client_info))

    def _create_tracker(self, transport: TransportName, index: int) -> ExchangeTracker:
        return ExchangeTracker(TrafficRecorder(self._trace, self._network, index), transport, self._get_timeout)
