"""`rediss://` against a real Redis with a self-signed certificate."""

import subprocess
from contextlib import closing

import pytest
from redis.exceptions import ConnectionError as RedisConnectionError

from hubbub.core.errors import InvalidInputError
from hubbub.core.settings import Settings
from hubbub.core.wakeups import create_celery_app
from tests.support.infrastructure import RedisServer, find_free_port
from tests.support.programs import find_program


def ping_broker(url):
    with create_celery_app(Settings(redis_url=url)) as app, app.connection_for_write() as connection:
        return connection.channel().client.ping()


def test_the_certificate_and_host_name_are_verified_unless_the_url_opts_out(tmp_path):
    certificate, key, port = tmp_path / "certificate.pem", tmp_path / "key.pem", find_free_port()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=redis"
    outputs = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([find_program("openssl"), *request.split(), *outputs], check=True, capture_output=True)
    options = ["--tls-port", str(port), "--tls-cert-file", certificate, "--tls-key-file", key]
    url = f"rediss://127.0.0.1:{port}/0"
    with closing(RedisServer(tmp_path, *options, "--tls-auth-clients", "no")) as server:
        assert server.client.ping()
        assert ping_broker(f"{url}?ssl_ca_certs={certificate}")
        assert ping_broker(f"{url}?ssl_cert_reqs=none")
        wrong_host_url = f"rediss://localhost:{port}/0?ssl_ca_certs={certificate}"
        for refused_url in (url, f"{url}?ssl_check_hostname=true", wrong_host_url):
            with pytest.raises(RedisConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
                ping_broker(refused_url)


def test_another_scheme_is_refused():
    with pytest.raises(InvalidInputError, match="HUBBUB_REDIS_URL"):
        create_celery_app(Settings(redis_url="127.0.0.1:6379"))
