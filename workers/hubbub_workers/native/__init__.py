"""Runs a real MCP client as the assistant, between an MCP proxy and a loopback model gateway.

`assistant.open_native_assistant` connects the parts. The replies to the client's model requests come from a
`gateway.Responder`, such as `model_responder.ModelResponder`.
"""
