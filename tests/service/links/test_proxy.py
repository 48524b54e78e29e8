"""Runs deploy/proxy/nginx.conf in nginx."""

import http.client
import socket
import ssl
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from playwright.sync_api import expect

from tests.support.infrastructure import find_free_port
from tests.support.previews import answer_guest_request, create_preview_link, send_chat_message
from tests.support.programs import find_program
from tests.support.runs import wait_until
from tests.support.service import ADMIN_TOKEN, run_test_service

PROXY_CONFIG_PATH = Path(__file__).parents[3] / "deploy/proxy/nginx.conf"
APP = f"--app={Path(__file__).with_name('orders.html')}"
CONFIG_TEMPLATE = (
    "daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log access.log; {paths} {server} }}"
)


@contextmanager
def run_nginx(directory, port, service):
    openssl_arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    files = ["-keyout", directory / "privkey.pem", "-out", directory / "fullchain.pem"]
    subprocess.run([find_program("openssl"), *openssl_arguments.split(), *files], check=True, capture_output=True)
    server_config = PROXY_CONFIG_PATH.read_text().replace("127.0.0.1:8000", service.url.removeprefix("http://"))
    server_config = server_config.replace("listen 443", f"listen 127.0.0.1:{port}").replace(
        "/etc/ssl/hubbub", str(directory)
    )
    paths = " ".join(f"{name}_temp_path {name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (directory / "nginx.conf").write_text(CONFIG_TEMPLATE.format(paths=paths, server=server_config))
    with subprocess.Popen([find_program("nginx"), "-p", directory, "-c", "nginx.conf", "-e", "error.log"]) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_listening(port))
            assert process.poll() is None, (directory / "error.log").read_text()
            yield
        finally:
            process.terminate()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def get_status(port, path, certificate):
    """Request `path` without normalising it, and return the status code."""
    ssl_context = ssl.create_default_context(cafile=certificate)
    with closing(http.client.HTTPSConnection("localhost", port, context=ssl_context)) as connection:
        connection.request("GET", path, headers={"authorization": f"Bearer {ADMIN_TOKEN}"})
        return connection.getresponse().status


def test_guests_chat_through_the_proxy_which_publishes_nothing_else(tmp_path, store_server, model, new_page):
    port = find_free_port()
    public_url = f"https://localhost:{port}"
    with run_test_service(worker=True, public_url=public_url) as service, run_nginx(tmp_path, port, service):
        service.save_project(server=store_server.start_http_server(APP))
        model.script = answer_guest_request
        link = create_preview_link(service)
        assert link.url.startswith(f"{public_url}/g/")
        guest, failed_urls = new_page(ignore_https_errors=True), []
        guest.on("response", lambda response: response.status >= 400 and failed_urls.append(response.url))
        guest.goto(link.url)
        send_chat_message(guest, "call show_orders")
        app = guest.frame_locator("iframe")
        app.get_by_role("button", name="Cancel ORD-1040").click()
        expect(app.get_by_text("writes are not allowed")).to_be_visible()
        assert (failed_urls, store_server.get_called_tools()) == ([], ["show_orders"])
        assert [(cookie["secure"], cookie["httpOnly"]) for cookie in guest.context.cookies()] == [(True, True)]

        private_paths = ["/", "/sign-in", "/healthz", "/metrics", "/openapi.json", "/api/v1/me", "/p/shop", "/enter"]
        private_paths += [
            "/g/../api/v1/me",
            "/g/%2e%2e/api/v1/me",
            "/g/..%2fhealthz",
            "/api/v1/projects/shop/../../../../g/x",
        ]
        assert {get_status(port, path, tmp_path / "fullchain.pem") for path in private_paths} == {404}
        assert link.url[-40:] not in "".join(log.read_text() for log in tmp_path.glob("*.log"))

        member = new_page()
        member.goto(service.api.post("/projects/shop/invitations", json={}).json()["url"])
        expect(member.get_by_label("Password")).to_be_visible()


def test_member_urls_use_the_dashboard_url_and_not_the_public_url(cli, monkeypatch):
    monkeypatch.setenv("HUBBUB_PUBLIC_URL", "https://try.example.com")
    assert cli("serve", "--sign-in", "--port", "8123").out.startswith("http://127.0.0.1:8123/enter?")
    monkeypatch.setenv("HUBBUB_DASHBOARD_URL", "https://hubbub.example.com")
    assert cli("serve", "--sign-in").out.startswith("https://hubbub.example.com/enter?")
    with run_test_service(worker=False) as service:
        path = service.save_project()
        invitation = service.api.post(f"{path}/invitations", json={}, headers={"host": "hubbub.example.com"})
        assert invitation.json()["url"].startswith("https://hubbub.example.com/")
        assert create_preview_link(service).url.startswith("https://try.example.com/g/")
