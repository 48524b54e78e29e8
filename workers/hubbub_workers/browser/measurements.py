"""The schema of `AppViewEvent.measured`. Field names are stored keys, and lengths are in CSS pixels."""

from typing import Literal

from pydantic import BaseModel

AppHandshakeState = Literal["none", "begun", "done"]
SANDBOX_ORIGIN = "https://app.hubbub.invalid"
"""An app's origin in the headless browser."""
RENDER_TIMEOUT_SECONDS = 10
"""The time that an app has to complete its handshake and render content."""


class AppLayout(BaseModel):
    """The layout that scripts/layout.js returns."""

    width: int = 0
    height: int = 0
    """`width` and `height` are the frame's dimensions."""
    blank: bool = True
    right: int = 0
    bottom: int = 0
    """`right` and `bottom` are the extent of text, controls and images, clipped by any overflow container."""
    rightmost: str = ""
    scroll_width: int = 0
    """0 if the page disables horizontal scrolling."""
    scrolls_down: bool = True


class ContrastViolation(BaseModel):
    text: str
    colour: str
    background: str
    ratio: float


class CspViolation(BaseModel):
    directive: str
    uri: str


class AppMeasurements(BaseModel):
    layout: AppLayout = AppLayout()
    handshake: AppHandshakeState = "none"
    sized: bool = False
    """Whether the app reported its height to the host."""
    inline: bool = True
    faint: list[ContrastViolation] = []
    blocked: list[CspViolation] = []
    thrown: list[str] = []
    logged: list[str] = []
    """Console errors. `thrown` holds the uncaught exceptions."""
    hindered: str = ""
    """Why the measurement is inconclusive, such as a blocked call. If set, it is no evidence about the server."""
    after: str = ""
    """The user action that preceded the measurement."""
    narrowed: bool = False
    """Whether the frame had a phone's width instead of the client's."""

    @property
    def is_rendered(self) -> bool:
        return self.handshake == "done" and not self.layout.blank and self.layout.height > 0
