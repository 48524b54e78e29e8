"""Makes a client perform given calls against scripted servers, and records what it sends to its model.

No model is called. `recorder.record_capture` runs a `CaptureScenario` through a real client or an emulated one.
"""
