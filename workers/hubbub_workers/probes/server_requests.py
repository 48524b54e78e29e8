"""Answers the server's elicitation, sampling and roots requests during a check."""

from hubbub import Json
from hubbub.schemas.suite.server import Server
from hubbub_workers.mcp_client import RpcError
from hubbub_workers.probes.arguments.observed_values import ObservedValueIndex
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.arguments.value_generator import ValueGenerator


class ProbeRequestHandler:
    def __init__(self, server: Server) -> None:
        self.roots = server.roots
        self.accepts_forms = False
        """Whether forms are filled in and accepted. If False they are declined, so that the call consumes no data."""

    async def __call__(self, feature: str, params: Json) -> Json:
        if feature == "roots":
            return {"roots": [{"uri": uri} for uri in self.roots]}
        if feature == "sampling":
            raise RpcError({"code": -1, "message": "The check has no model to answer a sampling request"})
        form = params.get("requestedSchema")
        if not (self.accepts_forms and isinstance(form, dict)):
            return {"action": "decline"}
        schema = ResolvedSchema("form", form, form)
        form_values = ValueGenerator({"name": "form"}, ObservedValueIndex(), writes=True).generate_values(schema)
        confirmations = {name: True for name, field in schema.fields.items() if field.type == "boolean"}
        return {"action": "accept", "content": form_values[0] | confirmations} if form_values else {"action": "decline"}
