"""The routers of the REST API."""

from hubbub.web.api import (
    accounts,
    clients,
    conversations,
    findings,
    fixes,
    jobs,
    links,
    personas,
    pins,
    projects,
    reports,
    runs,
)

API_ROUTERS = (
    accounts.router,
    clients.router,
    conversations.router,
    findings.router,
    fixes.router,
    jobs.router,
    links.router,
    personas.router,
    pins.router,
    projects.router,
    reports.router,
    runs.router,
)
