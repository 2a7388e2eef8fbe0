"""TLS and tokens, on a real node."""

import socket
import ssl
import subprocess
import types

import pytest
from servers import program, running, wait_until

import idraft


def free_address():
    """Leaves a port in TIME_WAIT, so that the system gives it only to one who names it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()):
            server.accept()[0].close()
        return f"127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    def run(*arguments):
        return subprocess.check_output([program(), *arguments], text=True)

    folder = tmp_path_factory.mktemp("secure")
    ca, admin_token = folder / "ca.pem", folder / "admin-token"
    admin_token.write_text("the-admin-token-of-this-test")
    run("cert", "create", "--dir", folder, "127.0.0.1")
    grpc, peer, http = free_address(), free_address(), free_address()
    serve = [
        *("serve", "--name", "n1", "--data", folder / "data", "--log-level", "error"),
        *("--listen", grpc, "--peer-listen", peer, "--http-listen", http),
        *("--tls-ca", ca, "--admin-token-file", admin_token),
        *("--tls-cert", folder / "127.0.0.1.pem", "--tls-key", folder / "127.0.0.1-key.pem"),
    ]
    admin = ["--endpoints", grpc, "--tls-ca", ca, "--token-file", admin_token, "--timeout", "60s"]
    with running(*serve):
        run("cluster", "init", *admin)
        run("sequence", "create", "shop.orders", "--mode", "ordered", *admin)
        run("sequence", "create", "payroll", *admin)
        token = run(
            "token", "create", "shop", "--role", "allocate", "--sequences", "shop.*", *admin
        )
        context = ssl.create_default_context(cafile=ca)
        yield types.SimpleNamespace(url=f"https://{http}", context=context, token=token.strip())


@pytest.mark.parametrize("saved_as", ["{}", "{}\n", "\ufeff{}\r\n"])
def test_a_token_works_as_a_file_holds_it(node, saved_as):
    token = saved_as.format(node.token)
    with idraft.Client([node.url], token, ssl_context=node.context) as client:
        orders = client.sequence("shop.orders")
        assert orders.next() + 1 == orders.next()
        with pytest.raises(idraft.DeniedError) as caught:
            client.sequence("payroll").next()
    assert node.token not in repr(caught.value)


@pytest.mark.parametrize("token", [None, "wrong"])
def test_a_missing_or_wrong_token_is_refused(node, token):
    client = idraft.Client([node.url], token, ssl_context=node.context)
    with client, pytest.raises(idraft.UnauthenticatedError):
        client.sequence("shop.orders").next()


@pytest.mark.parametrize(
    ("scheme", "cause"), [("https", "certificate verify failed"), ("http", "check the scheme")]
)
def test_a_mistake_with_tls_is_named(node, scheme, cause):
    def named():
        client = idraft.Client([node.url.replace("https", scheme)], node.token, timeout=0.3)
        with client, pytest.raises(idraft.UnavailableError) as caught:
            client.sequence("shop.orders").next()
        return cause in str(caught.value)

    wait_until(named)  # on a busy machine, a short call may end before any answer
