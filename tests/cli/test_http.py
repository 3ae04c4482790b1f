"""What all remote sources share: redirects, retries, TLS, proxies, and the words for each fault."""

import base64
import contextlib
import gzip
import http.client
import signal
import socket
import ssl
import subprocess
import threading

import numpy as np
import pytest
import servers
from helpers import BINARY, output, refusal, run, write_arrays
from mock_hub import Hub
from servers import Reply, Server, clean_env, redirect, status

NAME = "m.safetensors"
AT_ONCE = {"Retry-After": "0"}
NO_CERTIFICATES = dict.fromkeys(
    ["CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR"], ""
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    write_arrays(folder / NAME, {"w": np.arange(1 << 18, dtype=np.int32)})
    return folder


@pytest.fixture
def server(site):
    with Server(site) as server:
        yield server


@pytest.fixture
def env(tmp_path):
    return clean_env(tmp_path, **NO_CERTIFICATES)


def asked(server):
    return [request for request in server.log if request.path == f"/{NAME}"]


def read(url, env):
    """A value from beyond what the first request brings."""
    assert "200000" in output("show", url, "w[200000]", env=env)


def refused(url, env):
    return refusal("show", url, "w[200000]", env=env)


def test_a_connection_is_used_again_and_asks_for_the_bytes_as_they_are(server, env):
    read(server.url(NAME), env)
    first, second = asked(server)
    assert second.connection in {each.connection for each in server.log if each is not second}
    for request in first, second:
        assert request.headers["Accept-Encoding"] == "identity"
        assert request.headers["User-Agent"].startswith("tenscope/")


def test_a_local_source_does_not_load_libcurl(server, site, env):
    def loads(source):
        return "libcurl" in run("summary", source, env={**env, "LD_DEBUG": "files"}).stderr

    if not loads(server.url(NAME)):
        pytest.skip("this loader does not say what it loads")
    assert not loads(site / NAME)


# Retries.


@pytest.mark.parametrize("code", [408, 429, 500, 502, 503, 504])
def test_a_passing_status_is_tried_again_five_times(server, env, code):
    server.inject(status(code, AT_ONCE), NAME, times=5)
    read(server.url(NAME), env)
    server.reset()
    server.inject(status(code, AT_ONCE), NAME, times=None)
    assert f"(HTTP {code}); try again later" in refused(server.url(NAME), env)
    assert len(asked(server)) == 6


@pytest.mark.parametrize("code", [400, 401, 403, 404, 410, 451, 501])
def test_a_lasting_status_is_not(server, env, code):
    server.inject(status(code, AT_ONCE, b"x" * 200_000), NAME, times=None)
    assert f"HTTP {code}" in refused(server.url(NAME), env)
    assert len(asked(server)) == 1


@pytest.mark.parametrize(
    "headers",
    [{}, {"Retry-After": "1"}, {"RateLimit": '"resolvers";r=0;t=0', **AT_ONCE}],
    ids=["backoff", "Retry-After", "RateLimit"],
)
def test_the_wait_is_kept(server, env, headers):
    server.inject(status(429, headers), NAME)
    read(server.url(NAME), env)
    first, second, _ = asked(server)
    assert second.began - first.answered >= 0.99


@pytest.mark.parametrize(
    "headers", [{"Retry-After": "3600"}, {"RateLimit": '"api"; r=0; t=3599'}], ids=str
)
def test_a_wait_that_is_too_long_is_told_instead(server, env, headers):
    server.inject(status(429, headers), NAME, times=None)
    assert "rate-limited (HTTP 429); try again in 60 minutes" in refused(server.url(NAME), env)
    assert len(asked(server)) == 1


def without_length(fault):
    def changed(request, answer):
        reply = fault(request, answer)
        reply.headers["Content-Length"] = None
        return reply

    return changed


@pytest.mark.parametrize("skip", [0, 1])
@pytest.mark.parametrize(
    "fault",
    [servers.cut_body(), without_length(servers.cut_body()), servers.hang_up()],
    ids=["cut", "cut without a length", "no reply"],
)
def test_a_broken_reply_is_fetched_again(server, env, fault, skip):
    server.inject(fault, NAME, skip=skip)
    read(server.url(NAME), env)
    assert len(asked(server)) == 3


@pytest.fixture
def hub(site):
    with Hub() as hub:
        hub.publish("org/name", site)
        yield hub


def test_a_body_that_is_always_cut(hub, tmp_path):
    hub.cdn.inject(servers.cut_body(), times=None)
    line = refusal("summary", "hf://org/name", env=hub.env(tmp_path, HF_HUB_DOWNLOAD_TIMEOUT=1))
    assert "was cut short; check the connection" in line


def test_a_body_that_stalls_is_fetched_on_a_new_connection(hub, tmp_path):
    hub.cdn.inject(servers.stall(after=10))
    assert "262,144" in output(
        "summary", "hf://org/name", env=hub.env(tmp_path, HF_HUB_DOWNLOAD_TIMEOUT=1)
    )
    stalled, again, *_ = hub.cdn.log
    assert again.range == stalled.range and again.connection != stalled.connection


@pytest.mark.parametrize(
    "fault", [servers.stall(), status(429, {"Retry-After": "300"})], ids=["stall", "wait"]
)
def test_an_interrupt_ends_the_waiting(server, env, fault):
    server.inject(fault, NAME, times=None, skip=1)
    command = [BINARY, "stats", server.url(NAME)]
    default = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL, **default) as process:
        server.wait_for(lambda log: len(asked(server)) > 1 and asked(server)[1].status is not None)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) in (-signal.SIGINT, 130)
    assert len(asked(server)) == 2


# Replies that are not what was asked for.


def with_headers(**headers):
    def fault(request, answer):
        reply = answer(request)
        reply.headers.update({name.replace("_", "-"): value for name, value in headers.items()})
        return reply

    return fault


def longer_body(request, answer):
    reply = answer(request)
    reply.body = bytes(len(reply.body) + 1)
    return reply


OTHER_BYTES = "sent other bytes than were asked for; download the file"
WRONG = {
    "no ranges": (servers.no_ranges(), "does not serve ranges of a file; download it"),
    "moved": (servers.wrong_range(), OTHER_BYTES),
    "shorter": (servers.with_range(lambda first, last: f"bytes={first}-{first}"), OTHER_BYTES),
    "longer": (longer_body, OTHER_BYTES),
    "unnamed": (with_headers(Content_Range=None), OTHER_BYTES),
    "overflowing": (with_headers(Content_Range=f"bytes 0-{2**64}/{2**65}"), OTHER_BYTES),
    "compressed": (with_headers(Content_Encoding="gzip"), "sends the file only compressed"),
    "many headers": (
        with_headers(**{f"X{i}": "x" * 50_000 for i in range(6)}),
        "more than the limit of 262,144 bytes",
    ),
}


@pytest.mark.parametrize("skip", [0, 1])
@pytest.mark.parametrize("kind", WRONG)
def test_a_wrong_reply_is_refused_at_once(server, env, kind, skip):
    fault, words = WRONG[kind]
    server.inject(fault, NAME, times=None, skip=skip)
    assert words in refused(server.url(NAME), env)
    assert len(asked(server)) <= skip + 2  # a read tries for itself what its hint failed to get


def test_a_small_file_needs_no_ranges(tmp_path, env):
    write_arrays(tmp_path / NAME, {"w": np.array([7, 11])})
    with Server(tmp_path) as server:
        server.inject(servers.no_ranges(), times=None)
        assert "[ 7, 11]" in output("show", server.url(NAME), "w", env=env)


def test_a_listing_may_be_compressed(hub, tmp_path):
    def compressed(request, answer):
        assert "gzip" in request.headers["Accept-Encoding"]
        reply = answer(request)
        return Reply(200, {**reply.headers, "Content-Encoding": "gzip"}, gzip.compress(reply.body))

    hub.inject(compressed, "/api/", times=None)
    assert "262,144" in output("summary", "hf://org/name", env=hub.env(tmp_path))


# Redirects.


@pytest.mark.parametrize("code", [301, 302, 303, 307, 308])
def test_each_kind_of_redirect(server, env, code):
    server.inject(redirect(f"../b/../{NAME}?sig=a%2fb&x", code), "/a/" + NAME)
    read(server.url("a/" + NAME), env)
    assert asked(server)[0].target == f"/{NAME}?sig=a%2fb&x"


@pytest.mark.parametrize("location", ["file:///no/such/file", "ftp://127.0.0.1:{}/x", "http://"])
def test_a_redirect_leads_only_to_http(server, env, location):
    server.inject(redirect(location.format(server.port)), NAME)
    assert "no http or https URL" in refused(server.url(NAME), env)


def test_redirects_end(server, env):
    server.inject(redirect(NAME), NAME, times=None)
    assert "more than 20 redirects" in refused(server.url(NAME), env)
    assert len(asked(server)) == 21


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def test_a_login_goes_only_to_its_own_origin(server, site, env):
    with Server(site) as other:
        server.inject(redirect(server.url("b/" + NAME)), "/a/", times=None)
        server.inject(redirect(other.url(NAME)), "/b/", times=None)
        read(server.url("a/" + NAME).replace("//", "//me:p%2F@ss@"), env)
        assert {request.headers["Authorization"] for request in server.log} == {basic("me:p/@ss")}
        assert {request.headers["Authorization"] for request in other.log} == {None}


def test_netrc_is_not_read(server, env, tmp_path):
    (tmp_path / "home" / ".netrc").write_text("default login me password secret\n")
    read(server.url(NAME), env)
    assert {request.headers["Authorization"] for request in server.log} == {None}


# No connection.


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_a_refused_connection(closed_port, env):
    line = refused(f"http://127.0.0.1:{closed_port}/{NAME}", env)
    assert f"cannot connect to 127.0.0.1:{closed_port}: connection refused; check the" in line


def test_a_name_that_is_not_found(env):
    name = "x" * 70 + ".invalid"  # too long for a question to any name server
    line = refused(f"http://{name}/{NAME}", env)
    assert f"cannot find {name}; check the name, and that this machine is online" in line


# TLS.


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ["-out", path, "-keyout", path.with_name("key.pem")]
    subprocess.run([*command.split(), *names.split(), *files], check=True, capture_output=True)
    return path


@pytest.fixture
def secure(site, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key.pem"))
    with Server(site, tls=context) as server:
        yield server


@pytest.fixture
def trusting(env, certificate):
    return {**env, "SSL_CERT_FILE": str(certificate)}


@pytest.mark.parametrize("variable", ["CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_variable_names_the_certificates(secure, env, certificate, variable):
    read(secure.url(NAME), {**env, variable: str(certificate)})
    line = refused(secure.url(NAME), {**env, variable: str(certificate.with_name("none.pem"))})
    assert "cannot read certificates from" in line and variable in line


def test_an_unknown_issuer_is_sent_nothing(secure, env):
    line = refused(secure.url(NAME), env)
    assert "is not trusted" in line and "SSL_CERT_FILE" in line
    assert not secure.log


def test_a_certificate_for_another_name_is_sent_nothing(secure, trusting):
    assert "is not trusted" in refused(secure.url(NAME).replace("127.0.0.1", "localhost"), trusting)
    assert not secure.log


def test_a_redirect_does_not_leave_https(secure, server, trusting):
    secure.inject(redirect(server.url(NAME)), NAME)
    assert "from https to http" in refused(secure.url(NAME), trusting)
    assert not server.log


@pytest.mark.parametrize(
    ("path", "code", "header", "form"),
    [("/tree/", 200, "Link", '<{}>; rel="next"'), ("/resolve/", 302, "Location", "{}")],
)
def test_nor_does_the_hub_lead_out_of_it(secure, server, site, trusting, path, code, header, form):
    with Hub(mirror=True, tls=secure.tls) as hub:
        hub.publish("org/name", site)
        headers = {header: form.format(server.url(NAME)), "X-Linked-Etag": '"1"'}
        hub.inject(status(code, headers, b"[]"), path)
        line = refused("hf://org/name", {**trusting, "HF_ENDPOINT": hub.origin})
    assert "no safe one" in line or "is not https" in line
    assert not server.log


def test_a_redirect_may_enter_https(secure, server, trusting):
    server.inject(redirect(secure.url(NAME)), NAME)
    read(server.url(NAME), trusting)


def test_requests_over_tls_go_together(secure, trusting, tmp_path):
    names = [f"m-{i:05}-of-00012.safetensors" for i in range(1, 13)]
    for name in names:
        write_arrays(tmp_path / name, {name[:7]: (1,)})
    secure.folder, secure.lockstep = tmp_path, True
    assert "m-00012" in output("summary", secure.url(names[0]), env=trusting)
    assert secure.round_trips <= 6


def test_a_command_ends_cleanly_with_requests_in_flight(secure, trusting, tmp_path):
    write_arrays(tmp_path / NAME, {"w": np.zeros(8 << 20, np.uint8)})
    secure.folder = tmp_path

    def fail_once_others_are_under_way(request, answer):
        secure.wait_for(lambda log: len(asked(secure)) > 2)
        return Reply(412)

    def is_first(request):
        return 0 < request.range[0] < 1 << 20

    secure.inject(fail_once_others_are_under_way, NAME, times=None, when=is_first)
    secure.inject(servers.stall(after=1000), NAME, times=None, skip=1)
    line = refusal("export", secure.url(NAME), "w", "-o", tmp_path / "w.npy", env=trusting)
    assert "changed" in line


# Proxies.


class Proxy(Server):
    """It leads to one server, and to no other."""

    def __init__(self, server):
        super().__init__()
        self.port_behind, self.tunnels, self.refusal = server.port, [], None

    def answer(self, request):
        behind = http.client.HTTPConnection("127.0.0.1", self.port_behind)
        with contextlib.closing(behind):
            behind.request("GET", "/" + request.target.split("/", 3)[3], headers=request.headers)
            reply = behind.getresponse()
            return Reply(reply.status, dict(reply.headers), reply.read())

    def _serve(self, client):
        if client.recv(7, socket.MSG_PEEK | socket.MSG_WAITALL) != b"CONNECT":
            return super()._serve(client)
        with client, client.makefile("rb", 0) as lines:
            self.tunnels.append(b"".join(iter(lines.readline, b"\r\n")).decode())
            client.sendall(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % (self.refusal or 200))
            if not self.refusal:
                with socket.create_connection(("127.0.0.1", self.port_behind)) as behind:
                    threading.Thread(target=pour, args=(behind, client), daemon=True).start()
                    pour(client, behind)


def pour(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)


def test_a_proxy_and_its_exceptions(server, env):
    with Proxy(server) as proxy:
        read(server.url(NAME), {**env, "http_proxy": proxy.origin})
        assert sorted(each.target for each in proxy.log) == sorted(
            server.origin + each.target for each in server.log
        )
        proxy.reset()
        read(server.url(NAME), {**env, "http_proxy": proxy.origin, "no_proxy": "127.0.0.1"})
        assert not proxy.log


@pytest.mark.parametrize("variable", ["https_proxy", "HTTPS_PROXY", "ALL_PROXY"])
def test_a_tunnel_keeps_the_two_logins_apart(secure, trusting, variable):
    with Proxy(secure) as proxy:
        env = {**trusting, variable: proxy.origin.replace("//", "//gate:keeper@")}
        read(secure.url(NAME).replace("//", "//me:secret@"), env)
        assert basic("gate:keeper") in proxy.tunnels[0]
        assert basic("me:secret") not in "".join(proxy.tunnels)
        assert {each.headers["Proxy-Authorization"] for each in secure.log} == {None}


@pytest.mark.parametrize(
    ("code", "words"), [(407, "the proxy wants a login"), (403, "add the host to no_proxy")]
)
def test_a_proxy_that_refuses(secure, trusting, code, words):
    with Proxy(secure) as proxy:
        proxy.refusal = code
        env = {**trusting, "https_proxy": proxy.origin.replace("//", "//gate:keeper@")}
        line = refused(secure.url(NAME), env)
        assert words in line and "https_proxy" in line and "keeper" not in line


@pytest.mark.parametrize(
    "proxy", ["http://gate:keeper@127.0.0.1:{}", "odd://gate:keeper@127.0.0.1:{}"]
)
def test_a_proxy_that_is_not_there(server, env, closed_port, proxy):
    line = refused(server.url(NAME), {**env, "http_proxy": proxy.format(closed_port)})
    assert "http_proxy" in line and "keeper" not in line
