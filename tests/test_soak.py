"""Random faults at every call to Google."""

import random
import time

from harness.audit import CANARY
from harness.exporter import FAST, eventually, throwaway_key
from harness.tokens import TokenServer, key_id_of
from harness.wire import Refusal

SECRET = "customer-4111"
TROUBLES = [
    *("reset", "lost", "hang", "truncated", "oversized", "html"),
    Refusal(429, "rateLimitExceeded", SECRET),
    Refusal(503, "backendError", SECRET),
    Refusal(401, "authError", SECRET),
]
ROUNDS, FAULTS_A_ROUND = 3, 25


def fill(world, google):
    google.page_rows, google.datasets = 10, {"d": "US"}
    google.tables["acme-etl.d.t"] = {"partitioned": "column", "partitions": 70}
    google.publish("QueryUsagePerDay", 1 << 20)
    google.series["write/concurrent_connections"] = [({"location": "us"}, {5: 700})]
    google.reservations["acme-admin:US.etl"] = {"slotCapacity": "500"}
    world.jobs(created="3m", slots=300, reservation="acme-admin:US.etl", timeline=True)
    world.jobs(n=2, state="PENDING", created="9m", reservation="acme-admin:US.etl", timeline=True)
    google.log("2m", "datasets.patch", error="Exceeded rate limits: too many dataset metadata update operations")
    google.log("2m", "tabledata.list", error="Exceeded rate limits: exceeded quota for tabledata.list bytes")
    world.loads(40, ended="20h..1m", partitions=3)
    world.loads(3, ended="2m", error={"reason": "invalid", "message": SECRET})
    world.jobs(n=3, created="3m", billed=1 << 30, slots=900, timeline=True)
    world.streaming(minutes_ago="35..0", bytes=10**9)
    world.write_api(minutes_ago="35..0", bytes=10**9)


def test_under_random_faults_no_value_is_wrong_and_everything_heals(exporter, world, google):
    fill(world, google)
    # The wall clock stands still as the world's does, so that a wait is the same by either.
    exporter.shift_clock(f"{world.now:%Y-%m-%d %H:%M:%S}")
    logs = {"audit_log": True, "audit_data_access": True}
    clean = exporter.metrics(targets="acme-etl", sources=logs, poll=FAST | {"timeout": "8s"}).readings()
    assert all(any(text in line for line in clean) for text in ("refusedCall", 'reservation="etl"'))
    chance, injected, pages = random.Random(7), [], []

    def chaos():
        if chance.random() < 0.2:
            injected.append(TROUBLES[len(injected) % len(TROUBLES)])
            return injected[-1]

    def scrape():
        pages.append(serving.get("/") + (page := serving.page()).text)
        # Readings may be missing or say that they are a guess, but none may differ.
        wrong.update(line for line in set(page.readings()) - set(clean) if 'source="guess"' not in line)
        return page

    def is_healed():
        page = scrape()
        return page.readings() == clean and all(page.by("source", "bigquery_exporter_source_up").values())

    def memory_is_back():
        # The allocator keeps a freed reply for some seconds. A leak never goes back.
        assert serving.resident_mib() < before_faults + 10
        return True

    with TokenServer() as tokens:
        exporter.use_credentials(tokens.user_login())
        google.accepts = tokens.accepts
        serving, wrong = exporter.serve("--log.level", "debug"), set()
        eventually(is_healed)
        before_faults = serving.resident_mib()
        for number in range(1, ROUNDS + 1):
            google.chaos = tokens.chaos = chaos
            if number == 1:
                tokens.expire_all()
            elif number == 2:
                tokens.fail(".", "reset", times=12)
                tokens.expire_all()
            else:
                exporter.use_credentials(throwaway_key("rotated"))
                google.accepts = lambda token: key_id_of(token) == "rotated"
            deadline = time.monotonic() + 90
            while len(injected) < number * FAULTS_A_ROUND:
                # Not through `eventually`: a scrape that fails or times out must fail the test.
                scrape()
                assert time.monotonic() < deadline
                time.sleep(0.1)
            google.chaos = tokens.chaos = lambda: None
            eventually(is_healed)
        eventually(memory_is_back)

    assert not wrong
    sent = {request.headers.get("authorization", "Bearer none").split()[1] for request in google.requests} - {"none"}
    shown = serving.log() + "".join(set(pages))
    assert not [secret for secret in (SECRET, CANARY, "PRIVATE KEY", *tokens.SECRETS, *sent) if secret in shown]
