"""The `service` and `idle_service` fixtures, which run the web service in the test process on a loopback port."""

import secrets
import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

ADMIN_TOKEN = "an-admin-token-for-the-tests"
PERSONA = {"name": "Hurried buyer", "about": "Terse.", "goals": [{"want": "Learn where my late order is"}]}


class ServiceHarness:
    """A running web service. `api` is an HTTP client for /api/v1, authenticated as the first admin."""

    def __init__(self, database, stack):
        self.database, self._stack, self._port = database, stack, 0
        stack.callback(self.stop)
        self.start()
        self.api = self.create_client(ADMIN_TOKEN)

    def start(self):
        """Starts the web server. After `stop`, it listens on the same port again."""
        from hubbub_sdk.serving import create_web_server, open_listener

        self._server = create_web_server(self.database)
        # Uvicorn's default would install uvloop's event loop policy for the whole test process.
        self._server.config.loop = "asyncio"
        self.app = self._server.config.app
        listener = open_listener("127.0.0.1", self._port)
        self._port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join()

    def create_client(self, token=None, base="/api/v1"):
        import httpx2

        headers = {"authorization": f"Bearer {token}"} if token else {}
        client = httpx2.Client(base_url=self.url + base, headers=headers, timeout=60, verify=False, trust_env=False)
        return self._stack.enter_context(client)

    def create_sign_in_url(self, next_path="/"):
        """Returns a URL that signs a browser in as the first admin, and redirects to the given path."""
        from hubbub.accounts.sessions import create_sign_in_url

        with self.database.open_write_session() as session:
            return create_sign_in_url(session, self.url, next_path=next_path)

    def save_project(self, project="shop", *, server=None, **fields):
        """Creates or updates `project` with the suite `fields`, and returns its API path.

        Pass `server` if the project will be run: the default URL does not resolve.
        """
        if hasattr(server, "model_dump"):
            server = server.model_dump(exclude_defaults=True)
        suite = {"project": project, "server": server or {"url": "https://shop.invalid/mcp"}, "personas": [PERSONA]}
        self.api.post("/projects", json={"slug": project})
        response = self.api.put(f"/projects/{project}/suite", json=suite | {"model": "openai/scripted"} | fields)
        assert response.status_code == 200, response.text
        return f"/projects/{project}"

    def create_member(self, role, project="shop"):
        """Registers a member with `role`. The result has `api`, `id`, `cookie`, `token`, `email` and `password`."""
        from hubbub.accounts import invitations, sessions, tokens
        from hubbub.schemas.accounts import AccountUpdate, TokenCreate

        account = AccountUpdate(
            name=role.title(), email=f"{secrets.token_hex(4)}@example.com", password="a long password"
        )
        invitation_url = self.api.post(f"/projects/{project}/invitations", json={"role": role}).json()["url"]
        with self.database.open_write_session() as session:
            cookie = invitations.register_with_invitation(session, invitation_url.rpartition("/")[2], account)
            person = sessions.authenticate_session(session, cookie)
            token = tokens.create_token(session, person, TokenCreate(name="tests")).token
        return SimpleNamespace(api=self.create_client(token), id=person.id, cookie=cookie, token=token, **dict(account))

    def complete_run(self, project="shop", **launch_options):
        """Launches a run, waits until it has finished, and returns it."""
        response = self.api.post(f"/projects/{project}/runs", json=launch_options)
        assert response.status_code == 201, response.text
        return self.wait_for_values(f"/projects/{project}/runs/{response.json()['id']}", status="finished")

    def wait_for_values(self, path, **values):
        """Polls the API `path` until the response contains `values`, and returns the response body."""
        from tests.support.runs import wait_until

        wait_until(lambda: values.items() <= self.api.get(path).json().items())
        return self.api.get(path).json()


@contextmanager
def run_test_service(*, worker, **settings):
    from hubbub.core.settings import Settings
    from tests.support.runs import open_test_database

    with ExitStack() as stack:
        database = open_test_database(Settings(admin_token=ADMIN_TOKEN, **settings))
        stack.callback(database.engine.dispose)
        if worker:
            from hubbub_workers.runner.thread import RunnerThread

            database.wake_workers = stack.enter_context(RunnerThread(database, allow_loopback=True)).wake_up
        yield ServiceHarness(database, stack)


@pytest.fixture
def service():
    """A service with a worker that may connect to servers on loopback."""
    with run_test_service(worker=True) as harness:
        yield harness


@pytest.fixture
def idle_service():
    """A service without a worker, which makes no outbound connections."""
    with run_test_service(worker=False) as harness:
        yield harness
