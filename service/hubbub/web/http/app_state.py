"""Typed access to the objects that `create_app` stores on the application."""

from typing import cast

from fastapi import Request

from hubbub.core.settings import Settings
from hubbub.db.database import Database


def get_database(request: Request) -> Database:
    return cast(Database, request.app.state.database)


def get_settings(request: Request) -> Settings:
    return cast(Settings, request.app.state.settings)
