"""Probes of the protocol outside tool calls. They record notes, which `detectors.protocol` evaluates."""
