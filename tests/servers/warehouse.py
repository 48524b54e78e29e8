"""An in-process inventory server with camelCase names and numeric ids, for the write and permission experiments.

`options` names its faults, and the behaviours of a sound server that resemble them.
"""

import json
import time
from contextlib import asynccontextmanager
from contextvars import ContextVar
from itertools import count

from tests.servers import store_rpc
from tests.servers.store_rpc import RpcError, ToolError, build_structured_result, build_text_result

PAGE_SIZE = 4
SITES = {"Leeds": "Closed on Mondays", "Porto": "Night shift only"}
SEED_LABELS = ("Hex bolt", "Wing nut", "Drive belt", "Oil filter", "Spark plug", "Fuel pump", "Brake pad", "Fan blade")
PART_ID = {"type": "integer", "description": "A part's id from listParts."}
PART_FIELDS = {
    "label": {"type": "string"},
    "notes": {"type": "string"},
    "grade": {"type": "string", "enum": ["economy", "standard", "premium"]},
    "quantity": {"type": "integer", "minimum": 0, "maximum": 500},
    "fragile": {"type": "boolean"},
    "supplierPhone": {"type": "string"},
    "tags": {"type": "array", "items": {"type": "string"}},
}
PART_DEFAULTS = {"notes": "", "grade": "standard", "quantity": 1, "fragile": False, "tags": []}
current_request = ContextVar("current_request")


class WarehouseServer(store_rpc.Server):
    def __init__(self, *options):
        super().__init__("warehouse", "Tracks spare parts.")
        self.options = set(options)
        self.calls = []
        self.part_ids = count(501)
        self.parts = {}
        self.snapshots = []
        self.selected_sites = {}
        for index, label in enumerate(SEED_LABELS * 2):
            fields = {"label": f"{label} M{index + 3}", "notes": f"Contract price {9100 + index} EUR"}
            self._insert_part(fields, owner=("acme", "globex")[index % 2])
        self.snapshots = [(0, json.dumps(list(self.parts.values())))]
        self._register_tools()

    @property
    def user(self):
        return current_request.get().headers.get("x-user", "admin")

    async def call_tool(self, params):
        self.calls.append((self.user, params["name"], params["arguments"]))
        result = await super().call_tool(params)
        self.snapshots.append((time.monotonic(), json.dumps(list(self.parts.values()))))
        return result

    async def dispatch_request(self, method, params):
        if "resources" not in self.options:
            return await super().dispatch_request(method, params)
        match method:
            case "initialize":
                return self.initialize(params) | {"capabilities": {"tools": {}, "resources": {}, "prompts": {}}}
            case "resources/templates/list":
                return {"resourceTemplates": [{"uriTemplate": "warehouse://sheets/{sheet}", "name": "part"}]}
            case "resources/read":
                try:
                    part_id = int(params["uri"].rpartition("/")[2])
                    part = self._find_part(part_id, self.parts.values(), "resource-unchecked")
                except ToolError, ValueError:
                    raise RpcError(-32002, f"Resource not found: {params['uri']}") from None
                return {"contents": [{"uri": params["uri"], "text": json.dumps(part)}]}
            case "prompts/list":
                argument = {"name": "item", "description": "The part's id.", "required": True}
                return {"prompts": [{"name": "reorder", "arguments": [argument]}]}
            case "prompts/get":
                try:
                    part = self._find_part(int(params["arguments"]["item"]), self.parts.values(), "prompt-unchecked")
                except ToolError, ValueError:
                    raise RpcError(-32602, "No part has that id.") from None
                # The fixed text names a part that one identity cannot list.
                text = f"Reorder {part['label']}. Write its name as in 'Wing nut M4'."
                return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
        return await super().dispatch_request(method, params)

    def list_parts(self, search="", page=1):
        parts = [part for part in self._get_indexed_parts() if self._can_access(part) and not part.get("hidden")]
        parts = [part for part in parts if search.lower() in part["label"].lower()]
        summaries = [{key: part[key] for key in ("partId", "label", "grade")} for part in parts]
        return {"items": summaries[(page - 1) * PAGE_SIZE : page * PAGE_SIZE], "total": len(parts)}

    def search_parts(self, query=""):
        parts = [part for part in self.parts.values() if self._can_access(part, "search-unchecked")]
        return {
            "items": [{"partId": part["partId"], "label": part["label"]} for part in parts if query in part["label"]]
        }

    def get_part(self, partId):
        if "get-redacts" in self.options and partId in self.parts and not self._can_access(self.parts[partId]):
            return {"part": {"partId": partId, "label": "(restricted)"}}
        part = self._find_part(partId, self._get_indexed_parts(), "get-unchecked")
        return {"part": {key: value for key, value in part.items() if key != "hidden"}}

    def get_part_invoices(self, partId):
        self._find_part(partId, self.parts.values(), "invoices-unchecked")
        return {"invoices": [{"supplier": f"Supplier {partId * 7} Ltd", "currency": "EUR"}]}

    def export_csv(self):
        parts = [part for part in self.parts.values() if self._can_access(part, "export-unchecked")]
        return {"csv": "\n".join(f"{part['partId']},{part['label']}" for part in parts)}

    def create_part(self, label, **fields):
        if "create-validates-late" in self.options:
            self._insert_part({"label": label}, self.user)
        self._validate_fields(fields)
        if "create-drops-grade" in self.options:
            fields.pop("grade", None)
        part = self._insert_part({"label": label, **fields}, self.user)
        if "create-not-stored" in self.options:
            del self.parts[part["partId"]]
        if "create-fails-after-commit" in self.options:
            raise ToolError("The search index is busy. Retry in a few seconds.")
        return {"partId": part["partId"]}

    def update_part(self, partId, **fields):
        part = self._find_part(partId, self.parts.values(), "update-unchecked")
        if "update-validates-late" in self.options and isinstance(fields.get("label"), str):
            part["label"] = fields["label"]
        self._validate_fields(fields)
        if "update-drops-quantity" in self.options:
            fields.pop("quantity", None)
        if "update-drops-falsy" in self.options:
            fields = {key: value for key, value in fields.items() if value}
        if "update-resets-omitted" in self.options:
            fields = PART_DEFAULTS | fields
        if "update-clears-phone" in self.options:
            fields = {"supplierPhone": None} | fields
        if "update-not-stored" not in self.options:
            part |= self._normalize_fields(fields) | {"revision": part["revision"] + 1, "touched": time.time_ns()}
        return {"ok": True}

    def delete_part(self, partId):
        part = self._find_part(partId, self.parts.values(), "delete-unchecked")
        if "delete-hides" in self.options:
            part["hidden"] = True
        elif "delete-flags" in self.options:
            part["state"] = "trashed"
        elif "delete-not-stored" not in self.options:
            del self.parts[partId]
        return {"ok": True}

    def tag_part(self, partId, tag):
        part = self._find_part(partId, self.parts.values())
        if "tag-repeats" in self.options or tag not in part["tags"]:
            part["tags"] = [*part["tags"], tag]
        part["revision"] += 1
        part["history"] = [*part.get("history", []), f"Tagged {tag}"]
        return {"ok": True}

    def retire_part(self, partId):
        part = self._find_part(partId, self.parts.values())
        if "retire-not-stored" not in self.options:
            part["state"] = "retired"
        return {"partId": partId, "state": "retired"}

    def use_site(self, site):
        self.selected_sites[self._get_selection_key()] = site
        return {"ok": True}

    def get_opening_hours(self):
        return {"hours": SITES[self.selected_sites.get(self._get_selection_key(), "Leeds")]}

    def _get_selection_key(self):
        return None if "site-shared" in self.options else current_request.get().headers.get("mcp-session-id")

    def _can_access(self, part, unchecked_option=None):
        return self.user in ("admin", part["owner"]) or unchecked_option in self.options

    def _find_part(self, part_id, parts, unchecked_option=None):
        for part in parts:
            if part["partId"] == part_id and self._can_access(part, unchecked_option):
                return part
        raise ToolError(f"No part has the partId {part_id}. Use listParts to find one.")

    def _get_indexed_parts(self):
        delay_seconds = 0.04 if "index-delay" in self.options else 0
        visible_before = time.monotonic() - delay_seconds
        return json.loads(next(parts for stored_at, parts in reversed(self.snapshots) if stored_at <= visible_before))

    def _insert_part(self, fields, owner):
        part_id = next(self.part_ids)
        metadata = {"owner": owner, "state": "active", "revision": 1}
        self.parts[part_id] = (
            {"partId": part_id, "label": ""} | PART_DEFAULTS | self._normalize_fields(fields) | metadata
        )
        return self.parts[part_id]

    def _normalize_fields(self, fields):
        fields = dict(fields)
        if "normalizes" in self.options:
            fields |= {key: fields[key].strip().upper() for key in ("label", "grade") if key in fields}
            fields |= {"notes": f"<p>{fields['notes']}</p>"} if "notes" in fields else {}
            fields |= {"quantity": -(-fields["quantity"] // 10) * 10} if "quantity" in fields else {}
            fields |= {"tags": sorted({tag.lower() for tag in fields["tags"]})} if "tags" in fields else {}
        if "notes-truncated" in self.options and "notes" in fields:
            fields["notes"] = fields["notes"][:100]
        if "notes-misencoded" in self.options and "notes" in fields:
            fields["notes"] = fields["notes"].encode().decode("latin-1")
        return fields

    def _validate_fields(self, fields):
        for name, value in fields.items():
            store_rpc.validate_value(name, value, PART_FIELDS[name])

    def _register_tools(self):
        page = {"type": "integer", "minimum": 1, "maximum": 100}
        self._add_tool(
            "listParts", self.list_parts, "List parts, four to a page.", [], search={"type": "string"}, page=page
        )
        self._add_tool("getPart", self.get_part, "Get a part.", ["partId"], partId=PART_ID)
        self._add_tool("getPartInvoices", self.get_part_invoices, "Get a part's invoices.", ["partId"], partId=PART_ID)
        self._add_tool("exportCsv", self.export_csv, "Export the inventory.", [])
        self._add_tool("getOpeningHours", self.get_opening_hours, "Get the selected site's opening hours.", [])
        self._add_tool("createPart", self.create_part, "Add a part.", ["label"], **PART_FIELDS)
        self._add_tool("updatePart", self.update_part, "Change a part.", ["partId"], partId=PART_ID, **PART_FIELDS)
        self._add_tool("deletePart", self.delete_part, "Delete a part.", ["partId"], partId=PART_ID)
        self._add_tool(
            "tagPart", self.tag_part, "Tag a part.", ["partId", "tag"], partId=PART_ID, tag={"type": "string"}
        )
        self._add_tool("retirePart", self.retire_part, "Retire a part.", ["partId"], partId=PART_ID)
        if "search" in self.options:
            self._add_tool("searchParts", self.search_parts, "Search parts by label.", [], query={"type": "string"})
        site = {"type": "string", "enum": list(SITES)}
        scope = "for all users" if "site-setting" in self.options else "that later calls use"
        self._add_tool("useSite", self.use_site, f"Choose the site {scope}.", ["site"], site=site)
        self.tools["tagPart"].definition["annotations"]["idempotentHint"] = True
        self.tools["updatePart"].definition["annotations"]["idempotentHint"] = True
        self.tools["createPart"].definition["annotations"]["idempotentHint"] = "create-idempotent-hint" in self.options

    def _add_tool(self, name, handler, description, required, **properties):
        definition = {
            "name": name,
            "description": description,
            "inputSchema": {"type": "object", "properties": properties, "required": required},
            "annotations": {"readOnlyHint": name.startswith(("list", "search", "get", "export"))},
        }
        render_result = render_text_result if "text-results" in self.options else build_structured_result
        self.tools[name] = WarehouseTool(definition, handler, render_result)


class WarehouseTool(store_rpc.Tool):
    def validate_arguments(self, arguments):
        """Leaves `grade` and `quantity` to the handlers, so that a fault can validate them after a write."""
        super().validate_arguments({key: value for key, value in arguments.items() if key not in ("grade", "quantity")})


def render_text_result(data):
    def format_fields(record):
        return "\n".join(f"{key}: {value}" for key, value in record.items())

    if "items" in data:
        return build_text_result("\n\n".join(map(format_fields, data["items"])) or "No parts match.")
    return build_text_result(format_fields(data.get("part", data)))


@asynccontextmanager
async def serve_warehouse(*options):
    """Yields a WarehouseServer whose `url` is on loopback."""
    from aiohttp import test_utils, web

    server = WarehouseServer(*options)

    async def handle_request(request):
        if "origin" in request.headers:
            return web.Response(status=403)
        current_request.set(request)
        status, reply, session_id = await server.handle_http_request(
            request.method, request.headers.get("mcp-session-id"), await request.read()
        )
        headers = {"mcp-session-id": session_id} if session_id else {}
        return web.json_response(reply, status=status, headers=headers) if reply else web.Response(status=status)

    async with test_utils.RawTestServer(handle_request) as listener:
        server.url = str(listener.make_url("/mcp"))
        yield server
