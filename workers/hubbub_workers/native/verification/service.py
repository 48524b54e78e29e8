"""Measures a native client's behaviours, and predicts them from its profile."""

from dataclasses import dataclass

from hubbub import Json
from hubbub.core.clock import get_utc_now
from hubbub.core.settings import Settings
from hubbub.schemas.clients.profile import ClientProfile
from hubbub_workers.native.capture.real_client import capture_real_client
from hubbub_workers.native.clients.base import NativeClient
from hubbub_workers.native.verification.behaviours import observe_behaviours
from hubbub_workers.native.verification.emulated_client import capture_profile
from hubbub_workers.native.verification.scenarios import SCENARIOS


@dataclass(frozen=True)
class Verification:
    client: NativeClient
    measured: dict[str, str]
    predicted: dict[str, str]

    @property
    def mismatches(self) -> list[str]:
        return [name for name, label in self.measured.items() if self.predicted[name] != label]

    def build_document(self) -> Json:
        return {
            "version": self.client.version,
            "model": self.client.capture_model,
            "date": get_utc_now().date().isoformat(),
            "measured": self.measured,
            "profile_mismatches": {name: self.predicted[name] for name in self.mismatches},
        }


async def verify_profile(client: NativeClient, profile: ClientProfile, settings: Settings) -> Verification:
    """Starts `client` once for each scenario. Raises NativeClientError."""
    captures = {name: await capture_real_client(client, scenario, settings) for name, scenario in SCENARIOS.items()}
    return Verification(client, observe_behaviours(captures), await predict_behaviours(profile))


async def predict_behaviours(profile: ClientProfile) -> dict[str, str]:
    return observe_behaviours({name: await capture_profile(profile, scenario) for name, scenario in SCENARIOS.items()})
