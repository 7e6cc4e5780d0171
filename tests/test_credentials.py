"""Every kind of Application Default Credentials, and the way to Google."""

import contextlib
import select
import socket
import socketserver
import threading

import pytest
from harness.certificates import Authority
from harness.exporter import FAST, Exporter, throwaway_key
from harness.google import Google
from harness.tokens import ACCOUNT, TokenServer, key_id_of
from harness.wire import Refusal

KINDS = ["user", "metadata", "federated", "impersonated"]


@pytest.fixture
def tokens(google):
    with TokenServer() as server:
        google.accepts = server.accepts
        yield server


def use(kind, exporter, tokens):
    if kind == "metadata":
        del exporter.environment["GOOGLE_APPLICATION_CREDENTIALS"]
        exporter.environment["GCE_METADATA_HOST"] = tokens.address
        return
    subject_file = exporter.folder / "subject"
    files = {
        "user": tokens.user_login(),
        "federated": tokens.federation(subject_file),
        "impersonated": tokens.impersonation(),
    }
    exporter.use_credentials(files[kind])


def failed_with(page, reason):
    return not page.up("jobs") and page.value("bigquery_exporter_source_failures_total", source="jobs", reason=reason)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_works_and_recovers_from_a_permanent_error(exporter, google, tokens, kind):
    use(kind, exporter, tokens)
    serving = exporter.serve("--log.level", "debug", poll=FAST)
    serving.until(lambda page: page.up("jobs"))
    assert google.requests[0].headers["authorization"].startswith(f"Bearer {kind}-token")

    tokens.fail(".", Refusal(400, "invalid_grant", " ".join(tokens.SECRETS)))
    tokens.expire_all()
    serving.until(lambda page: failed_with(page, "credentials"))
    shown = serving.get("/")
    tokens.faults.clear()
    serving.until(lambda page: page.up("jobs"))
    assert not [secret for secret in (*tokens.SECRETS, "-token-") if secret in serving.log() + shown]


def test_a_token_server_that_hangs_is_given_up_and_asked_again(exporter, tokens):
    use("user", exporter, tokens)
    tokens.fail(".", "hang", times=1)
    serving = exporter.serve(poll=FAST | {"timeout": "8s"})
    serving.until(lambda page: page.up("jobs"))
    assert "the token or metadata server did not answer" in serving.log()


def test_a_gcloud_login_is_found_and_its_quota_project_sent_with_every_call(exporter, google, tokens, world):
    world.loads(1)
    exporter.use_credentials(tokens.user_login() | {"quota_project_id": "acme-quota"})
    (exporter.folder / ".config/gcloud").mkdir(parents=True)
    exporter.key_file.rename(exporter.folder / ".config/gcloud/application_default_credentials.json")
    del exporter.environment["GOOGLE_APPLICATION_CREDENTIALS"]
    exporter.metrics()
    assert {request.headers.get("x-goog-user-project") for request in google.requests} == {"acme-quota"}
    assert len(tokens.requests) == 1


def test_a_key_rotated_on_disk_is_picked_up(exporter, google):
    serving = exporter.serve(poll=FAST)
    serving.until(lambda page: page.up("jobs"))
    exporter.use_credentials(throwaway_key("second"))
    google.accepts = lambda token: key_id_of(token) == "second"
    google.world.loads(1, ended="1s")
    page = serving.until(lambda page: page.usage("load_jobs_per_day") == 1)
    assert not page.select("bigquery_exporter_source_failures_total")


@pytest.mark.parametrize("command", ["metrics", "report", "check"])
@pytest.mark.parametrize("lack", ["no file", "no metadata server", "not a key"])
def test_missing_credentials_give_one_line_that_says_how_to_get_them(exporter, command, lack):
    exporter.key_file.write_text('{"type": "secret-4111"}')
    if lack == "no file":
        exporter.key_file.unlink()
    elif lack == "no metadata server":
        del exporter.environment["GOOGLE_APPLICATION_CREDENTIALS"]
    done = exporter.run(command)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "gcloud auth application-default login" in line and "4111" not in line


@pytest.mark.parametrize("kind", ["metadata", "impersonated"])
def test_check_names_the_account(exporter, tokens, kind):
    use(kind, exporter, tokens)
    assert f"running as {ACCOUNT}" in exporter.run("check").stdout


def test_a_poll_that_panics_marks_its_source_down_and_starts_again(exporter, tokens, tmp_path):
    # Google's library panics when it builds metadata credentials without any CA certificate.
    use("metadata", exporter, tokens)
    bundle = tmp_path / "bundle.pem"
    bundle.touch()
    exporter.environment["SSL_CERT_FILE"] = str(bundle)
    serving = exporter.serve(poll=FAST)
    serving.until(lambda page: failed_with(page, "panic"))
    Authority(tmp_path / "authority").file.replace(bundle)
    serving.until(lambda page: page.up("jobs"))


class Tunnel(socketserver.StreamRequestHandler):
    """An HTTPS proxy to loopback ports."""

    def handle(self):
        verb, target, _ = self.rfile.readline().decode().split()
        while self.rfile.readline().strip():
            pass
        self.server.asked.add((verb, target))
        with socket.create_connection(("127.0.0.1", int(target.split(":")[1]))) as far, contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.request: far, far: self.request}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


def test_an_https_proxy_and_a_corporate_ca_serve_tokens_and_queries(engine, tmp_path):
    authority = Authority(tmp_path / "corporate")
    with (
        Google(engine, authority.server_context()) as google,
        TokenServer(authority.server_context()) as tokens,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy,
        Exporter(tmp_path, google.url) as exporter,
    ):
        proxy.asked, proxy.daemon_threads = set(), True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        exporter.use_credentials(tokens.user_login())
        exporter.environment["HTTPS_PROXY"] = f"http://127.0.0.1:{proxy.server_address[1]}"
        assert "certificate is not trusted" in exporter.run("metrics").stderr
        assert not tokens.requests

        exporter.environment["SSL_CERT_FILE"] = str(authority.file)
        assert exporter.metrics().up("jobs") == 1
        assert proxy.asked == {("CONNECT", google.address), ("CONNECT", tokens.address)}
        proxy.shutdown()
