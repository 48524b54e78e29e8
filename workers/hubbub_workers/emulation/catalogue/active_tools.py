"""The tools that are currently available to the model in a conversation."""

from hubbub import Json
from hubbub.schemas.events import ToolsOfferedEvent
from hubbub.schemas.trace import Trace
from hubbub_workers.emulation.catalogue.assembly import ClientCatalogue
from hubbub_workers.emulation.catalogue.builtin_tools import wrap_function

# Leaves room for the client's built-in tools under some providers' limit of 128.
_MAX_LOADED_TOOLS = 100


class ActiveToolSet:
    """Records a ToolsOfferedEvent whenever the tools change."""

    def __init__(self, catalogue: ClientCatalogue, trace: Trace) -> None:
        self._trace = trace
        self._loaded: list[str] = []
        self.catalogue = catalogue
        self._record_tool_list(with_changes=True)

    def replace_catalogue(self, catalogue: ClientCatalogue) -> None:
        if catalogue is not self.catalogue:
            self.catalogue = catalogue
            self._loaded = [name for name in self._loaded if name in catalogue.deferred]
            self._record_tool_list(with_changes=True)

    def load_deferred_tools(self, names: list[str]) -> None:
        if new_names := [name for name in names if name in self.catalogue.deferred and name not in self._loaded]:
            self._loaded = [*self._loaded, *new_names][-_MAX_LOADED_TOOLS:]
            self._record_tool_list(with_changes=False)

    def _record_tool_list(self, *, with_changes: bool) -> None:
        catalogue = self.catalogue
        loaded = [wrap_function(catalogue.deferred[name]) for name in self._loaded]
        self.tools: list[Json] = catalogue.tools + loaded if loaded else catalogue.tools
        changes = catalogue.changes if with_changes else []
        self._trace.add_event(
            ToolsOfferedEvent(
                tools=self.tools,
                names=catalogue.names,
                other_names=catalogue.other_names,
                instructions=catalogue.instructions,
                changes=changes,
            )
        )
