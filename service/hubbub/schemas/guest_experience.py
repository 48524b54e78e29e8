"""The judge's estimate of a guest's sentiment, and what the guest struggled with."""

from typing import Literal

from pydantic import BaseModel, Field

Sentiment = Literal["neutral", "positive", "mixed", "negative"]
DiagnosisStatus = Literal["pending", "running", "deferred", "done", "skipped", "failed"]


class GuestQuote(BaseModel):
    text: str = Field(description="Untrusted text, which code copied from what the guest wrote.")
    turn: int
    seq: int | None = Field(description="The message's event. Null for the comment of a rating.")


class GuestStruggle(BaseModel):
    topic: str = Field(description="The judge's wording.")
    quote: GuestQuote | None = Field(description="Null if no message of the guest contains the judge's quote.")
    evidence: list[int] = Field(description="The `seq` of each cited event.")
    turns: list[int] = Field(description="The turns of the cited events.")


class GuestExperience(BaseModel):
    estimated_sentiment: Sentiment = Field(description="A model's estimate from the messages. It is not a rating.")
    estimated_by: str = Field(description="The name of the judge's model.")
    struggles: list[GuestStruggle]
