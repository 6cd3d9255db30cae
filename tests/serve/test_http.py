"""The server speaks Iceberg's REST protocol, to those who have the token, and takes any request in its stride."""

import base64
import datetime as dt
import ipaddress
import random
import socket
from contextlib import suppress
from http.client import HTTPResponse

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pyiceberg import exceptions
from pyiceberg.catalog import rest
from pyiceberg.catalog.rest.response import ErrorResponse, OAuthErrorResponse, TokenResponse

from harness.properties import SEED, tries
from harness.serving import path_of, serving
from harness.tables import Table

TOKEN = "s3cret+/token="
BEARER = {"Authorization": f"Bearer {TOKEN}"}
TABLE = path_of("sales.orders")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # PyIceberg's, for the token endpoint.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    Table(folder / "lake/sales/orders").add("Oslo", "Lima")
    (folder / "token").write_bytes(f"\ufeff{TOKEN}\r\n".encode())  # As Notepad saves it.
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with serving(folder / "lake", "--token-file", folder / "token", "-v") as server:
        yield server
        assert server.stop() == 0
    assert "s3cret" not in server.log
    assert "Traceback" not in server.log


@pytest.mark.parametrize(
    ("path", "model", "part"),
    [
        ("/v1/config?warehouse=lake", rest.ConfigResponse, {"defaults": {}, "overrides": {}}),
        ("/v1/namespaces?pageToken=&pageSize=1", rest.ListNamespaceResponse, {"namespaces": [["sales"]]}),
        ("/v1/namespaces?parent=sales", rest.ListNamespaceResponse, {"namespaces": []}),
        ("//v1/namespaces/sales/", rest.NamespaceResponse, {"namespace": ["sales"]}),
        ("/v1/namespaces/sales/views", rest.ListViewsResponse, {"identifiers": []}),
        (f"{TABLE}?snapshots=all", rest.TableResponse, {"config": {}}),
        (
            "/v1/namespaces/sales/tables",
            rest.ListTablesResponse,
            {"identifiers": [{"namespace": ["sales"], "name": "orders"}]},
        ),
    ],
)
def test_replies_have_the_form_of_the_specification(server, path, model, part):
    answer = server.ask("GET", path, headers=BEARER)
    assert (answer.status, answer.headers["Content-Type"]) == (200, "application/json")
    model.model_validate_json(answer.body)
    assert part.items() <= answer.json().items()


@pytest.mark.parametrize(
    ("method", "path", "status", "kind"),
    [
        ("GET", "/v1/namespaces/nothing", 404, "NoSuchNamespaceException"),
        ("GET", "/v1/namespaces/nothing/tables", 404, "NoSuchNamespaceException"),
        ("GET", "/v1/namespaces?parent=nothing", 404, "NoSuchNamespaceException"),
        ("GET", "/v1/namespaces/sales%1Forders/tables/snapshots", 404, "NoSuchTableException"),
        ("GET", "/v1/namespaces/sales/views/orders", 404, "NoSuchViewException"),
        ("GET", f"{TABLE}/credentials", 404, "NotFoundException"),
        ("POST", "/v1/namespaces", 403, "ForbiddenException"),
        ("POST", "/v1/namespaces/sales/tables", 403, "ForbiddenException"),
        ("POST", "/v1/namespaces/sales/register", 403, "ForbiddenException"),
        ("POST", "/v1/tables/rename", 403, "ForbiddenException"),
        ("POST", "/v1/transactions/commit", 403, "ForbiddenException"),
        ("POST", TABLE, 403, "ForbiddenException"),
        ("DELETE", f"{TABLE}?purgeRequested=true", 403, "ForbiddenException"),
        ("DELETE", "/v1/namespaces/sales", 403, "ForbiddenException"),
    ],
)
def test_errors_have_the_form_of_the_specification(server, method, path, status, kind):
    answer = server.ask(method, path, "{}", BEARER)
    error = ErrorResponse.model_validate_json(answer.body).error
    assert (answer.status, error.code, error.type) == (status, status, kind)


def test_pyiceberg_reads_and_cannot_write(server, folder):
    catalog = server.catalog(token=TOKEN)
    exist = [catalog.table_exists("sales.orders"), catalog.table_exists("sales.x"), catalog.namespace_exists("sales")]
    assert exist == [True, False, True]
    table = catalog.load_table("sales.orders")
    for write in (catalog.drop_table, catalog.purge_table, lambda _: table.append(table.scan().to_arrow())):
        with pytest.raises((NotImplementedError, exceptions.ForbiddenError)):
            write("sales.orders")
    assert server.ask("POST", f"{TABLE}/metrics", "{}", BEARER).status == 204
    assert server.ids("sales.orders", token=TOKEN) == Table(folder / "lake/sales/orders").ids() == [0, 1]


def test_only_the_health_check_needs_no_token(server):
    assert server.ask("GET", "/healthz").status == 200
    for path in ("/v1/config", TABLE, "/metrics", "/nothing"):
        for given in ("", "Bearer None", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer \xe9"):
            answer = server.ask("GET", path, headers={"Authorization": given})
            assert (answer.status, answer.json()["error"]["type"]) == (401, "NotAuthorizedException")
    assert server.ask("GET", "/metrics", headers={"Authorization": f"bearer  {TOKEN}"}).status == 200


def test_the_token_is_an_oauth_client_secret_too(server):
    assert server.ids("sales.orders", credential=f"anyone:{TOKEN}") == [0, 1]
    basic = {"Authorization": "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()}
    answer = server.ask("POST", "/v1/oauth/tokens", "grant_type=client_credentials", basic)
    access_token = TokenResponse.model_validate_json(answer.body).access_token
    assert b"s3cret" not in answer.body
    assert server.ask("GET", TABLE, headers={"Authorization": f"Bearer {access_token}"}).status == 200
    assert server.ask("POST", "/v1/oauth/tokens", f"subject_token={access_token}").status == 200
    wrong = server.ask("POST", "/v1/oauth/tokens", "client_secret=wrong", {"Authorization": "Basic \xe9!"})
    assert (wrong.status, OAuthErrorResponse.model_validate_json(wrong.body).error) == (401, "invalid_client")


def raw(server, request):
    """Send bytes that no HTTP library would, and return the reply's status."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as link:
        with suppress(ConnectionError):  # The server may answer and hang up before it has all.
            link.sendall(request)
        reply = HTTPResponse(link)
        reply.begin()
        return reply.status


def test_a_request_past_a_limit_is_refused_before_it_has_arrived(server):
    def post(path, *lines):
        return "\r\n".join([f"POST {path} HTTP/1.1", "Host: x", f"Authorization: Bearer {TOKEN}", *lines]).encode()

    assert raw(server, post(TABLE, f"Content-Length: {2**20 + 1}", "", "")) == 413
    assert raw(server, post("/v1/oauth/tokens", "Transfer-Encoding: chunked", "", "9000", "x" * 0x4001)) == 413
    assert raw(server, post(TABLE, f"X: {'x' * 2**14}", "", "")) == 431
    assert raw(server, post(TABLE, f"X: {'x' * 2**15}")) == 400


def test_no_request_gives_a_500(server):
    chance = random.Random(SEED)
    words = ["v1", "namespaces", "sales", "tables", "orders", "views", "metrics", "oauth", "tokens", "config"]
    oddities = [
        b"",
        b"..",
        b"%",
        b"%00",
        b"%2F",
        b"%ff",
        b"%1F",
        b"%0d%0a",
        b"%ED%A0%80",
        b"\xff",
        b"?parent=%ff",
        b"#",
    ]

    def junk():
        return chance.choice([*oddities, chance.randbytes(chance.randrange(9)).replace(b"\n", b"")])

    statuses = set()
    for _ in range(tries(3000)):
        parts = chance.choice([TABLE, "/v1/oauth/tokens", "/v1/namespaces", f"{TABLE}/metrics"]).encode().split(b"/")
        for _ in range(chance.randrange(3)):
            # A plain name that is unknown would wait for a search.
            parts[chance.randrange(len(parts))] += chance.choice(
                [junk() + b".", b"/" + chance.choice(words).encode() + b"."]
            )
        method = chance.choice([b"GET", b"GET", b"HEAD", b"POST", b"POST", b"DELETE", b"PUT", b"OPTIONS", b"ODD"])
        body = chance.choice([b"", b"client_secret=" + junk(), b"{" + junk(), chance.randbytes(99)])
        headers = [b"Host: x", b"Content-Length: %d" % len(body)]
        headers += [
            b"Authorization: " + chance.choice([b"Bearer " + TOKEN.encode()] * 4 + [b"Basic " + junk(), junk()])
        ]
        names = [b"Upgrade", b"Content-Type", b"Content-Length", b"Cookie", b"Range", b"Connection", b"X" + junk()]
        headers += [name + b": " + junk() for name in chance.sample(names, chance.randrange(2))]
        request = b"\r\n".join([method + b" " + b"/".join(parts) + b" HTTP/1.1", *headers, b"", body])
        statuses.add(status := raw(server, request))
        assert status < 500, request
    assert statuses >= {200, 204, 400, 401, 403, 404}


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["--host", "0.0.0.0"], 2, "--token-file"),
        (["--host", ""], 2, "--token-file"),
        (["--host", "[::]"], 2, "--token-file"),
        (["--token-file", "s3cret"], 2, "No such file"),
        (["--token-file", "/dev/null"], 2, "one word"),
        (["--tls-cert", "/dev/null"], 2, "--tls-key"),
        (["--tls-cert", "/dev/null", "--tls-key", "/dev/null"], 2, "PEM"),
        (["--port", "70000"], 2, "not a port number"),
    ],
)
def test_it_does_not_start_unsafely(cli, lake, words, status, cause):
    run = cli("serve", lake, *words)
    assert (run.status, cause in run.err, "s3cret" in run.err) == (status, True, False)


def test_a_port_in_use_is_named(cli, lake, server):
    run = cli("serve", lake, "--port", server.port)
    assert (run.status, "--port" in run.err) == (1, True)


def test_tls_and_a_new_token(lake, orders, tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), dt.datetime.now(dt.UTC)
    subject = x509.Name.from_rfc4514_string("CN=test")
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), 1, now - dt.timedelta(1), now + dt.timedelta(1)
    )
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate, pem = builder.add_extension(address, False).sign(key, hashes.SHA256()), serialization.Encoding.PEM
    files = {flag: tmp_path / flag.strip("-") for flag in ("--tls-cert", "--tls-key", "--token-file")}
    files["--tls-cert"].write_bytes(certificate.public_bytes(pem))
    files["--tls-key"].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    files["--token-file"].write_text("old")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(files["--tls-cert"]))
    with serving(lake, *(word for pair in files.items() for word in pair)) as server:
        assert (server.url[:6], server.ids("sales.orders", token="old")) == ("https:", [0, 1])
        files["--token-file"].write_text("new")
        server.reload()
        assert server.ids("sales.orders", token="new") == [0, 1]
        with pytest.raises(exceptions.UnauthorizedError):
            server.catalog(token="old")
