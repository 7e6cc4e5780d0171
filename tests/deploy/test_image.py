"""Builds the real Dockerfile with buildah, and runs the image.

No base image is pulled. The builder is a stand-in made of this machine's own programs, whose `cargo` hands over the
binary under test. Every other line of the Dockerfile runs as written.
"""

import json
import os
import pathlib
import re
import shutil
import signal
import socketserver
import threading
import tomllib

import pytest
from harness.certificates import Authority
from harness.exporter import BINARY, ROOT, Serving
from harness.google import Google
from harness.page import Page
from tools import attempt, run

CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def embedded_files() -> set[pathlib.Path]:
    """The files that the compiler reads into the binary, relative to the checkout."""
    return {
        (source.parent / name).resolve().relative_to(ROOT.resolve())
        for source in ROOT.glob("src/**/*.rs")
        for name in re.findall(r'include_(?:str|bytes)!\(\s*"([^"]+)"', source.read_text())
    }


def stand_in_cargo() -> str:
    """Fails, as the real build would, if the Dockerfile or .dockerignore leaves out a file that the binary embeds."""
    checks = "".join(f"cp '{path}' /embedded\n" for path in sorted(embedded_files()))
    return f"#!/bin/sh -e\n{checks}install -D /prebuilt target/release/bigquery-quota-exporter\n"


def lay_out_builder(root: pathlib.Path) -> None:
    programs = ["/bin/sh", "/bin/bash", *(f"/usr/bin/{name}" for name in ("cp", "grep", "install", "xargs"))]
    libraries = set(re.findall(r"(/\S+) \(0x", run("ldd", BINARY, *programs)))
    root.mkdir()
    run("cp", "--parents", "--dereference", "-t", root, "/usr/bin/ldd", CERTIFICATES, *programs, *libraries)
    shutil.copy(BINARY, root / "prebuilt")
    (root / "usr/bin/cargo").write_text(stand_in_cargo())
    (root / "usr/bin/cargo").chmod(0o755)


class Image:
    def __init__(self, folder: pathlib.Path) -> None:
        self.buildah = [shutil.which("buildah"), "--storage-driver=vfs", f"--root={folder}/a", f"--runroot={folder}/b"]
        lay_out_builder(folder / "builder")
        builder = run(*self.buildah, "from", "scratch").strip()
        run(*self.buildah, "copy", builder, folder / "builder", "/")
        run(*self.buildah, "commit", "--rm", builder, "builder")
        flags = ["--isolation=chroot", "--pull-never", "--build-arg=RUST_IMAGE=localhost/builder", "--tag=exporter"]
        run(*self.buildah, "build", *flags, ROOT, timeout=600)
        self.config = json.loads(run(*self.buildah, "inspect", "--type=image", "exporter"))["OCIv1"]["config"]
        self.container = run(*self.buildah, "from", "--pull-never", "exporter").strip()
        # A copy from before the first run, which leaves mount points behind.
        self.root = shutil.copytree(run(*self.buildah, "mount", self.container).strip(), folder / "files")
        self.files = {f"/{path.relative_to(self.root)}" for path in self.root.rglob("*") if path.is_file()}

    def command(self, *arguments: str, flags: tuple | list = ()) -> list[str]:
        entrypoint = self.config["Entrypoint"]
        return [*self.buildah, "run", "--isolation=chroot", *flags, self.container, "--", *entrypoint, *arguments]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    yield Image(folder)
    shutil.rmtree(folder)


def mounting(exporter) -> list[str]:
    """Flags that put the harness's configuration, key and loopback endpoints in the container."""
    inside = "/etc/bigquery-quota-exporter"
    exporter.folder.chmod(0o755)
    variables = {name: value.replace(str(exporter.folder), inside) for name, value in exporter.environment.items()}
    return [f"--volume={exporter.folder}:{inside}:ro", *(f"--env={name}={value}" for name, value in variables.items())]


def test_hadolint_finds_nothing():
    assert run("hadolint", "--failure-threshold=style", ROOT / "Dockerfile") == ""


def test_the_builder_is_new_enough_for_the_crate():
    needed = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["rust-version"]
    given = re.search(r"RUST_IMAGE=rust:1\.(\d+)", (ROOT / "Dockerfile").read_text())[1]
    assert int(given) >= int(needed.split(".")[1])


def test_it_holds_only_the_binary_its_libraries_and_certificates(image):
    others = {path for path in image.files if not re.fullmatch(r".*/lib.*\.so\.\d", path)}
    assert others == {*image.config["Entrypoint"], CERTIFICATES, "/etc/passwd", "/etc/group", "/LICENSE"}


@pytest.mark.parametrize("midnight", ["2027-01-16T08", "2027-07-16T07"], ids=["winter", "summer"])
def test_query_usage_resets_at_pacific_midnight_without_tzdata(image, offline, midnight):
    day, hour = midnight.split("T")

    def usage(at: str) -> float:
        demo = ["--demo", f"--demo.start={day}T05:00:00Z", f"--demo.at={day}T{at}Z"]
        page = Page(run(*image.command("metrics", *demo, flags=mounting(offline))))
        return page.usage("query_usage_per_day", project="demo-analytics")

    assert usage(f"{hour}:00:30") < usage(f"{int(hour) - 1:02}:59:30") / 10


def test_it_trusts_the_certificates_where_the_image_keeps_them(image, engine, offline):
    authority = Authority(offline.folder / "authority")
    with Google(engine, authority.server_context()) as google:
        offline.point_at(google.url)
        assert attempt(*image.command("metrics", image.config["Cmd"][0], flags=mounting(offline))).returncode == 1
        assert not google.requests
        flags = [*mounting(offline), f"--volume={authority.file}:{CERTIFICATES}:ro"]
        assert Page(run(*image.command("metrics", image.config["Cmd"][0], flags=flags))).up("jobs") == 1


class NameServer(socketserver.BaseRequestHandler):
    """Answers every question with one record: A 127.0.0.1."""

    def handle(self):
        query, connection = self.request
        header = query[:2] + bytes.fromhex("8180 0001 0001 0000 0000")
        record = bytes.fromhex("c00c 0001 0001 00000000 0004 7f000001")
        connection.sendto(header + query[12:] + record, self.client_address)


def test_it_resolves_names_without_the_rest_of_glibc(image, offline):
    # A resolver can only be on port 53, so the address is what keeps runs apart.
    address = f"127.53.{os.getpid() // 250 % 250}.{os.getpid() % 250 + 1}"
    # Not through buildah, which can put the machine's resolv.conf over a mounted one.
    root = shutil.copytree(image.root, offline.folder / "root")
    (root / "etc/resolv.conf").write_text(f"nameserver {address}\n")
    arguments = ["--demo", "--config.check", "--web.listen-address=exporter.test:0"]
    command = ["chroot", f"--userspec={image.config['User']}", root, *image.config["Entrypoint"], *arguments]
    assert "failed to lookup address" in attempt(*command).stderr
    with socketserver.UDPServer((address, 53), NameServer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        done = attempt(*command)
        server.shutdown()
    assert done.stdout == "The configuration is valid.\n", done.stderr


def test_it_polls_and_serves_as_a_user_other_than_root(image, exporter):
    # The default command, kept to loopback.
    assert "BIGQUERY_QUOTA_EXPORTER_LISTEN_ADDRESS=:19348" in image.config["Env"]
    exporter.environment["BIGQUERY_QUOTA_EXPORTER_LISTEN_ADDRESS"] = "localhost:0"
    command = image.command(*image.config["Cmd"], flags=mounting(exporter))
    serving = Serving(command, dict(os.environ), exporter.folder / "log")
    try:
        serving.until(lambda page: page.up("jobs") == 1)
        assert serving.get("/-/ready") == "Ready.\n"
        status = pathlib.Path(f"/proc/{innermost(serving.process.pid)}/status").read_text()
        assert re.findall(r"^[UG]id:\s+(\d+)", status, re.MULTILINE) == ["65532", "65532"]
    finally:
        os.kill(innermost(serving.process.pid), signal.SIGTERM)
        exit_status = serving.process.wait(30)
    assert exit_status == 0


def innermost(pid: int) -> int:
    """buildah starts the container's command through helpers of its own."""
    children = attempt("pgrep", "--parent", pid).stdout.split()
    return innermost(int(children[0])) if children else pid
