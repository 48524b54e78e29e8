"""A veterinary clinic's MCP server on the official SDK. It has faults only with --faulty.

Its valid behaviour is designed to provoke false positives, and differs from the store's: integer and nested ids, ids
in prose, Spanish text, JSON-RPC errors and SDK-generated schemas.
"""

import argparse
import asyncio
import itertools
import os
import random
import sqlite3
import time
from enum import Enum
from typing import Annotated, Any

from mcp import MCPError
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult, TextContent, ToolAnnotations
from pydantic import BaseModel, Field

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--faulty", action="store_true")
FAULTY = parser.parse_args().faulty

server = MCPServer("clinica", log_level="CRITICAL")
register_read_only_tool = server.tool(annotations=ToolAnnotations(read_only_hint=True))
request_counter = itertools.count(1)


class Species(Enum):
    dog = "perro"
    cat = "gato"
    rabbit = "conejo"


class Pet(BaseModel):
    id: int
    nombre: str
    especie: Species
    owner: dict[str, Any]


class Visit(BaseModel):
    pet_id: int
    year: int = 2026


PETS = {
    number: Pet(id=number, nombre=name, especie=species, owner={"id": 7000 + number, "name": owner})
    for number, name, species, owner in (
        (311, "Luna", Species.cat, "Inés Roca"),
        (312, "Toby", Species.dog, "Pau Vidal"),
    )
}
MESSAGES = [{"uid": "m_a41", "subject": "Vacuna", "seen": False}, {"uid": "m_b52", "subject": "Cita", "seen": False}]
LEAFLETS = {1: 40, 2: 17}
REMINDERS = [{"id": number, "what": f"Llamar al cliente {number}"} for number in (1, 2, 3)]
shared_state = {}


def build_result(text, structured=None, *, error=False):
    return CallToolResult(content=[TextContent(type="text", text=text)], structured_content=structured, is_error=error)


def find_pet(pet_id):
    if pet_id not in PETS:
        raise ToolError(f"No hay ninguna mascota con el número {pet_id}. Consulte list_pets.")
    return PETS[pet_id]


@register_read_only_tool
def list_pets(species: Species | None = None, limit: Annotated[int, Field(ge=1, le=100)] = 20) -> list[Pet]:
    """Lista las mascotas."""
    if FAULTY and species is Species.rabbit:
        raise MCPError(-32602, "Valor no válido para species: conejo")
    if FAULTY and limit > 50:
        raise MCPError(-32602, "limit debe ser 50 como máximo")
    return [pet for pet in PETS.values() if species in (None, pet.especie)][:limit]


@register_read_only_tool
def get_pet(pet_id: int) -> Pet:
    """Devuelve una mascota."""
    return PETS[pet_id] if FAULTY else find_pet(pet_id)


@register_read_only_tool
def get_owner(owner_id: int) -> dict[str, Any]:
    """Devuelve un dueño."""
    for pet in PETS.values():
        if pet.owner["id"] == owner_id:
            return {**pet.owner, "request": next(request_counter), "served_at": time.time()}
    if FAULTY:
        raise MCPError(-32603, "TypeError: row is undefined\n    at findOwner (/app/dist/owners.js:88:17)")
    raise MCPError(-32602, f"El dueño {owner_id} no existe.")


@register_read_only_tool
def list_invoices() -> str:
    """Lista las facturas."""
    return "Hay dos facturas: la F-2031, de 40 euros, y la F-2032, de 65 euros."


@register_read_only_tool
def get_invoice(invoice_ref: str) -> str:
    """Devuelve una factura."""
    if invoice_ref in ("F-2031", "F-2032"):
        return f"La factura {invoice_ref} está pagada."
    if FAULTY:
        return f"Factura {invoice_ref} no encontrada"
    raise ToolError("Factura no encontrada. Consulte list_invoices.")


@register_read_only_tool
def get_weight(visit: Visit) -> CallToolResult:
    """Da el peso en una visita."""
    data = {"name": find_pet(visit.pet_id).nombre, "kilos": 4.25, "vet": "Dra. Soler", "room": 12, "fee_cents": 125000}
    text = f"{data['name']} pesó 4,25 kg con la Dra. Soler, en la sala 12. Importe: 1,250.00."
    return build_result("Consulta realizada." if FAULTY else text, data)


@register_read_only_tool
def get_diet(pet_id: int) -> CallToolResult:
    """Da la dieta de una mascota."""
    text = f"{find_pet(pet_id).nombre} come 60 g de Felina Senior a las 8 y 45 g de Marisol a las 20."
    return build_result(
        text, {"count": 2} if FAULTY else {"meals": [{"grams": 60, "food": "Felina Senior"}, {"grams": 45}]}
    )


@register_read_only_tool
def search_drugs(text: str) -> dict[str, Any]:
    """Busca medicamentos."""
    if FAULTY:
        try:
            sqlite3.connect(":memory:").execute(f"SELECT '{text}'")
        except sqlite3.Error as error:
            raise ToolError(str(error)) from None
    return {"drugs": []}


@register_read_only_tool
def list_messages() -> dict[str, Any]:
    """Lista los mensajes."""
    return {"data": {"items": MESSAGES}, "as_of": time.strftime("%Y-%m-%dT%H:%M:%S")}


@register_read_only_tool
def preview_message(uid: str) -> str:
    """Muestra un mensaje."""
    for message in MESSAGES:
        if message["uid"] == uid:
            message["seen"] |= FAULTY
            return f"Asunto: {message['subject']}"
    raise ToolError(f"uid desconocido: {uid}")


@register_read_only_tool
def get_leaflet(leaflet_id: Annotated[int, Field(description="1 o 2")]) -> dict[str, Any]:
    """Devuelve un folleto."""
    if leaflet_id not in LEAFLETS:
        raise ToolError("leaflet_id debe ser 1 o 2.")
    LEAFLETS[leaflet_id] += FAULTY
    return {"title": f"Folleto {leaflet_id}", "views": LEAFLETS[leaflet_id], "served": next(request_counter)}


@register_read_only_tool
def list_reminders() -> dict[str, Any]:
    """Lista los avisos pendientes."""
    pending = list(REMINDERS)
    if FAULTY:
        REMINDERS.clear()
    return {"reminders": pending}


@register_read_only_tool
async def get_vaccines(pet_id: int) -> str:
    """Da las vacunas de una mascota."""
    shared_state["pet"] = requested_pet = find_pet(pet_id)
    await asyncio.sleep(0.02)
    return f"{(shared_state['pet'] if FAULTY else requested_pet).nombre}: rabia"


@register_read_only_tool
def find_slot(day: str | None = None, vet: str | None = None) -> str:
    """Busca una hora libre."""
    if FAULTY and vet is None:
        raise ToolError("Falta el parámetro vet")
    if day is None and vet is None:
        raise ToolError("Indique day o vet.")
    return "Hay hueco a las diez."


@register_read_only_tool
def convert_dose(mg: float, unit: str = "mg") -> str:
    """Convierte una dosis."""
    if FAULTY and not unit:
        os._exit(70)
    return f"{mg} {unit}"


@register_read_only_tool
def featured_pet() -> Pet:
    """Una mascota cualquiera, para la portada."""
    return random.choice(list(PETS.values()))


@register_read_only_tool
def tip(topic: str = "agua") -> str:
    """Un consejo."""
    return random.choice(["Cambie el agua a diario.", "Cepille el pelo."])


@register_read_only_tool
def waiting_room() -> dict[str, Any]:
    """El estado de la sala de espera."""
    return {"second": int(time.time()), "ticket": next(request_counter), "noise_db": random.uniform(30, 60)}


@register_read_only_tool
def tail_log(lines: int = 3) -> str:
    """The last lines of the clinic's log."""
    return 'Error: printer offline\nTraceback (most recent call last):\n  File "/srv/print.py", line 9, in send'


@register_read_only_tool
def get_lab_job(job_id: str = "J-1") -> dict[str, Any]:
    """El estado de un análisis."""
    if job_id != "J-1":
        raise ToolError(f"検査 {job_id} は見つかりません")
    return {"job": job_id, "status": "failed", "error": "La muestra llegó rota"}


@register_read_only_tool
def check_chip(chip_code: str) -> dict[str, Any]:
    """Comprueba el formato de un microchip."""
    return {"valid": chip_code.isdigit(), "errors": [] if chip_code.isdigit() else ["Solo se admiten cifras"]}


if __name__ == "__main__":
    server.run()
