"""The HTTP server, TLS and passwords."""

import base64
import contextlib
import email.utils
import gzip
import http.client
import signal
import socket
import ssl

import bcrypt
import pytest
import yaml
from harness.certificates import Authority
from harness.exporter import eventually

HASH = bcrypt.hashpw(b"right:one", bcrypt.gensalt(4)).decode().replace("$2b$", "$2y$")


def fetch(serving, path="/metrics", method="GET", tls=None, **headers):
    kind, more = (http.client.HTTPSConnection, {"context": tls}) if tls else (http.client.HTTPConnection, {})
    with contextlib.closing(kind("127.0.0.1", serving.port, timeout=5, **more)) as connection:
        connection.request(method, path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        reply = connection.getresponse()
        reply.body = reply.read()
        return reply


def login(text):
    return f"Basic {base64.b64encode(text.encode()).decode()}"


def web_flags(exporter, **config):
    (exporter.folder / "web.yaml").write_text(yaml.safe_dump(config))
    return "--demo", "--web.config.file", str(exporter.folder / "web.yaml")


def tls_keys(authority, **more):
    # Relative to the file that names them.
    certificate, key = (f"{path.parent.name}/{path.name}" for path in authority.issue("exporter"))
    return {"cert_file": certificate, "key_file": key} | more


def test_routes_methods_and_encodings(offline):
    serving = offline.serve("--demo")
    plain, packed = fetch(serving, "/metrics?x=1"), fetch(serving, Accept_Encoding="br, GZIP;q=0.5")
    assert plain.headers["content-type"] == "text/plain; version=0.0.4; charset=utf-8"
    assert gzip.decompress(packed.body)[:5000] == plain.body[:5000]
    assert fetch(serving, Accept_Encoding="gzip;q=0").headers["content-encoding"] is None
    assert (fetch(serving, method="HEAD").status, fetch(serving, method="HEAD").body) == (200, b"")
    assert (fetch(serving, method="POST").status, fetch(serving, "/nothing").status) == (405, 404)
    assert fetch(serving, Cookie="x" * 17_000).status == 431


def test_it_listens_on_loopback_unless_told_otherwise(offline):
    assert "[default: 127.0.0.1:19348]" in " ".join(offline.bare("--help").stdout.split())
    serving = offline.serve("--demo", "--web.listen-address", ":0")
    assert serving.url.startswith(("http://[::]:", "http://0.0.0.0:"))
    assert fetch(serving).status == 200


def test_slow_clients_cannot_starve_a_scrape_and_are_dropped(offline):
    serving = offline.serve("--demo")
    with contextlib.ExitStack() as stack:
        for _ in range(600):
            slow = stack.enter_context(socket.create_connection(("127.0.0.1", serving.port), timeout=30))
            slow.sendall(b"GET /metrics HTTP/1.1\r\n")
        assert fetch(serving).status == 200
        assert serving.until(lambda page: page.value("process_open_fds")).value("process_open_fds") < 300
        assert slow.recv(100) == b""


def test_passwords_guard_the_pages_but_not_the_probes(offline):
    serving = offline.serve(*web_flags(offline, basic_auth_users={"Pro.metheus": HASH}))
    for _ in range(2):
        assert fetch(serving, Authorization=login("Pro.metheus:right:one")).status == 200
        for wrong in (login("Pro.metheus:wrong"), login("nobody:right:one"), "Basic !", "Bearer x"):
            assert fetch(serving, Authorization=wrong).status == 401
    assert fetch(serving, "/").headers["www-authenticate"].startswith("Basic")
    assert fetch(serving, "/-/healthy").status == fetch(serving, "/-/ready").status == 200

    web_flags(offline, basic_auth_users={"Pro.metheus": bcrypt.hashpw(b"new", bcrypt.gensalt(4)).decode()})
    serving.process.send_signal(signal.SIGHUP)
    eventually(lambda: fetch(serving, Authorization=login("Pro.metheus:right:one")).status == 401)


def test_tls_keeps_to_its_minimum_version_and_takes_a_renewed_certificate(offline, tmp_path):
    first, second = Authority(tmp_path / "first"), Authority(tmp_path / "second")
    serving = offline.serve(*web_flags(offline, tls_server_config=tls_keys(first, min_version="TLS13")))
    assert fetch(serving, tls=first.client_context()).status == 200
    old = first.client_context()
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    for refused in (old, None):
        with pytest.raises((OSError, http.client.HTTPException)):
            fetch(serving, tls=refused)

    web_flags(offline, tls_server_config=tls_keys(second))
    serving.process.send_signal(signal.SIGHUP)
    eventually(lambda: fetch(serving, tls=second.client_context()).status == 200)


def test_client_certificates_are_required_and_verified(offline, tmp_path):
    ours, theirs = Authority(tmp_path / "ours"), Authority(tmp_path / "theirs")
    keys = tls_keys(ours, client_auth_type="RequireAndVerifyClientCert", client_ca_file=str(ours.file))
    serving = offline.serve(*web_flags(offline, tls_server_config=keys))
    known, stranger = ours.client_context(), ours.client_context()
    known.load_cert_chain(*ours.issue("prometheus"))
    stranger.load_cert_chain(*theirs.issue("prometheus"))
    assert fetch(serving, tls=known).status == 200
    for refused in (stranger, ours.client_context()):
        with pytest.raises(OSError):
            fetch(serving, tls=refused)


def guarded(exporter, authority):
    """Serves with every protection, and returns what it was given and a client that passes."""
    tls = tls_keys(authority, client_auth_type="RequireAndVerifyClientCert", client_ca_file=str(authority.file))
    config = {"tls_server_config": tls, "basic_auth_users": {"me": HASH}}
    known = authority.client_context()
    known.load_cert_chain(*authority.issue("prometheus"))
    return exporter.serve(*web_flags(exporter, **config)), config, known


def assert_guarded(serving, authority, known):
    assert fetch(serving, tls=known, Authorization=login("me:right:one")).status == 200
    assert fetch(serving, tls=known).status == 401
    for refused in (None, authority.client_context()):
        with pytest.raises((OSError, http.client.HTTPException)):
            fetch(serving, "/-/healthy", tls=refused)


def test_a_reload_never_gives_up_protection(offline, tmp_path):
    authority = Authority(tmp_path / "ours")
    serving, config, known = guarded(offline, authority)
    assert_guarded(serving, authority, known)
    tls = config["tls_server_config"]
    weaker = [
        ({}, "TLS and client certificates and passwords"),
        (config | {"basic_auth_users": None}, "passwords"),
        (config | {"tls_server_config": None}, "TLS and client certificates"),
        (config | {"tls_server_config": tls | {"client_auth_type": "VerifyClientCertIfGiven"}}, "client certificates"),
    ]
    for changed, lost in weaker:
        web_flags(offline, **changed)
        serving.process.send_signal(signal.SIGHUP)
        eventually(lambda lost=lost: f"give up {lost}; restart the exporter" in serving.log())
        assert_guarded(serving, authority, known)


def test_the_refresh_keeps_protection_when_the_file_is_emptied_and_says_so_once(offline, tmp_path):
    # Every clock runs fast, so that a minute takes two seconds.
    offline.shift_clock("+0 x30")
    del offline.environment["FAKETIME_DONT_FAKE_MONOTONIC"]
    serving = offline.serve(*web_flags(offline, basic_auth_users={"me": HASH}))

    def its_time():
        return email.utils.parsedate_to_datetime(fetch(serving).headers["date"]).timestamp()

    eventually(lambda: fetch(serving).status == 401)
    (tmp_path / "web.yaml").write_text("")
    eventually(lambda: "give up passwords" in serving.log())
    refused_at = eventually(its_time)
    eventually(lambda: its_time() > refused_at + 70)
    assert eventually(lambda: fetch(serving).status) == 401
    (tmp_path / "next").write_text(yaml.safe_dump({"basic_auth_users": {"you": HASH}}))
    (tmp_path / "next").replace(tmp_path / "web.yaml")
    eventually(lambda: fetch(serving, Authorization=login("you:right:one")).status == 200)
    assert serving.log().count("give up passwords") == 1


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"rate_limit": {"burst": 1}}, "unknown key `rate_limit`"),
        ({"basic_auth_users": {"me": "secret-4111"}}, "basic_auth_users.me: not a bcrypt hash"),
        ({"basic_auth_users": {"me": None}}, "basic_auth_users.me: not a bcrypt hash"),
        ({"basic_auth_users": "me:secret-4111"}, "basic_auth_users: expected a map"),
        ({"tls_server_config": {"cipher_suites": ["x"]}}, "unknown key `cipher_suites`"),
        ({"tls_server_config": {"min_version": "TLS10"}}, "must be TLS12 or TLS13"),
        ({"tls_server_config": {"client_auth_type": "RequestClientCert"}}, "client_auth_type must be"),
        ({"tls_server_config": {"client_ca_file": "ours/ca.pem"}}, "client_auth_type must be"),
        ({"tls_server_config": {"key_file": "nothing"}}, "key_file: cannot read"),
        ({"tls_server_config": {"cert_file": "ours/ca.pem"}}, "do not make a usable pair"),
    ],
)
def test_what_is_not_supported_is_refused_not_ignored(offline, tmp_path, config, message):
    if "tls_server_config" in config:
        config = {"tls_server_config": tls_keys(Authority(tmp_path / "ours"), **config["tls_server_config"])}
    done = offline.bare(*web_flags(offline, **config), "--config.check")
    assert done.returncode == 2
    assert message in done.stderr and "4111" not in done.stderr
