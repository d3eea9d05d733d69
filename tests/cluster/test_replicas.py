import base64
import json
import random
from contextlib import ExitStack, closing

import psycopg
import pytest
import redis
from brokers import valkey, valkey_cluster
from services import eventually
from traffic import Trace, serving, team_run, webhook

from riskwake.server.cluster import batches, consumer, service
from riskwake.server.cluster.streams import Streams


def varied_run(rng, failed):
    trace = Trace()
    for turn in range(rng.randint(2, 9)):
        trace.chat(f"agent-{turn % 3}", f"order {rng.randrange(9)} is fine", -rng.random())
        if rng.random() < 0.4:
            trace.tool("search", rng.choice(["[]", "Error: timeout", "found it"]))
    trace.end("it broke" if failed else None)
    return trace


def drained(broker):
    with closing(Streams(broker)) as streams:
        return eventually(lambda: streams.backlog() == 0)


@pytest.mark.timeout(400)
def test_five_replicas_on_a_valkey_cluster_score_and_alert_as_one_process(tmp_path, store, replica):
    rng = random.Random(0)
    traces = [varied_run(rng, failed=n < 5) for n in range(40)]
    spans = [span for trace in traces for span in trace.spans]
    sent = spans + rng.sample(spans, 100)
    rng.shuffle(sent)

    with ExitStack() as stack:
        nodes, hook = stack.enter_context(valkey_cluster(tmp_path)), stack.enter_context(webhook())
        secret = "whsec_" + base64.b64encode(b"s" * 24).decode()
        alerting = {"RISKWAKE_WEBHOOK_URL": hook.url, "RISKWAKE_WEBHOOK_SECRET": secret}
        replicas = [
            stack.enter_context(replica(role, nodes[0].url, store, **alerting))
            for role in ["receiver"] * 2 + ["worker"] * 3
        ]
        alone = stack.enter_context(serving())
        alone.export(*traces)
        for start in range(0, len(sent), 20):
            rng.choice(replicas[:2]).send_spans(sent[start : start + 20]).raise_for_status()
        drained(nodes[0].url)

        for trace in traces:
            assert rng.choice(replicas).run(trace.id)["steps"] == alone.run(trace.id)["steps"]
        assert all(each.get(f"/runs/{traces[0].id}").is_success for each in replicas)

        def total(name, **labels):
            return sum(each.metric(name, **labels) for each in replicas)

        assert total("riskwake_spans_total", result="stored") == len(spans)
        assert (total("riskwake_runs_total"), total("riskwake_failures_total")) == (40, 5)
        eventually(lambda: len(hook.received) >= 5)
        with psycopg.connect(store) as database:
            assert database.execute("SELECT count(*) FROM outbox").fetchone() == (5,)
        assert len({json.loads(body)["data"]["run_id"] for _, body in hook.received}) == 5
        assert all(redis.Redis("127.0.0.1", node.port).dbsize() for node in nodes)


def test_a_batch_unpacks_to_the_same_spans():
    trace = team_run()
    trace.span(
        {"nested": {"a": [1, None, "é\ud83d"]}}, links=[(trace.id, "1" * 16)], events=[("e", {})]
    )
    ((_, batch),) = batches.pack(trace.spans)
    unpacked = batches.unpack(batch)
    assert unpacked[-1] == trace.spans[-1]
    assert [span.attributes for span in unpacked] == [span.attributes for span in trace.spans]


def test_a_backlog_is_refused_until_a_worker_catches_up_and_no_waiting_run_falls_silent(
    broker, store
):
    settings = {"broker": broker, "store": store, "max_backlog": 2, "idle_seconds": 0.1}
    with serving(role="receiver", **settings) as receiver:
        first, second = (receiver.export(team_run()) for _ in range(2))
        refused = receiver.send_spans(team_run().spans)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
        assert receiver.run(first.id) is None
        waited = eventually(receiver.service.streams.backlog_seconds)
        assert receiver.service.silence_seconds() >= 0.1 + waited

        with serving(role="worker", **settings):
            drained(broker)
            assert receiver.run(second.id)["status"] == "ended"
            receiver.export(team_run())


def test_a_poison_entry_becomes_a_dead_letter_that_can_be_replayed(broker, store, cli, monkeypatch):
    monkeypatch.setattr(service, "_MEASURE_SECONDS", 0.1)
    good, cursed = team_run(), team_run(task="cursed")

    def unpack(batch, real=batches.unpack):
        return 1 / 0 if b"cursed" in batch else real(batch)

    with serving(role="worker", broker=broker, store=store) as worker:
        with monkeypatch.context() as faulty:
            faulty.setattr(batches, "unpack", unpack)
            worker.service.streams.append(
                [(0, batch) for t in (cursed, good) for _, batch in batches.pack(t.spans)]
            )
            worker.service.streams.append([(1, b"not a batch")])
            drained(broker)
        assert (worker.run(cursed.id), worker.run(good.id)["status"]) == (None, "ended")
        eventually(lambda: worker.metric("riskwake_dead_letters") == 2)
        letter, _ = cli("dead-letters", "--broker", broker, "--json").lines
        assert ("ZeroDivisionError" in letter["reason"], "cursed" in letter["parcel"]) == (
            True,
            True,
        )

        assert "2 dead letters replayed" in cli("dead-letters", "--broker", broker, "--replay").out
        drained(broker)
        assert worker.run(cursed.id)["status"] == "ended"
        assert "1 dead letter discarded" in cli("dead-letters", "--broker", broker, "--discard").out
        assert cli("dead-letters", "--broker", broker).out == "0 dead letters.\n"


def test_an_entry_that_kills_every_worker_becomes_a_dead_letter(broker, store):
    with closing(Streams(broker)) as streams:
        streams.append(batches.pack(team_run().spans))
        streams.take(1)
        for _ in range(consumer.MAX_DELIVERIES - 1):
            assert len(list(streams.reclaim(0))) == 1
        with serving(role="worker", broker=broker, store=store, claim_seconds=1):
            drained(broker)
        assert [letter.reason for letter in streams.dead_letters()] == [
            "no worker finished it in 5 deliveries"
        ]


@pytest.mark.parametrize("setting", [("--appendonly", "no"), ("--maxmemory-policy", "allkeys-lru")])
def test_a_broker_that_could_lose_spans_is_refused(tmp_path, store, cli, setting):
    with valkey(tmp_path, *setting) as unsafe:
        result = cli(
            "serve", "--role", "worker", "--broker", unsafe.url, "--store", store, "--port", 0
        )
    assert (result.code, setting[0][2:] in result.err) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--role", "worker"], "--broker"),
        (["--broker", "redis://127.0.0.1:1"], "--role"),
        (["--role", "worker", "--broker", "redis://127.0.0.1:1"], "PostgreSQL"),
    ],
)
def test_half_a_setting_is_named(cli, arguments, cause):
    result = cli("serve", *arguments)
    assert (result.code, cause in result.err) == (1, True)


def test_a_wrong_password_is_not_shown(tmp_path, cli):
    with valkey(tmp_path, "--requirepass", "right") as guarded:
        result = cli("dead-letters", "--broker", f"redis://:hunter2@127.0.0.1:{guarded.port}")
    assert (result.code, "broker" in result.err, "hunter2" in result.err) == (1, True, False)


def test_a_broker_may_go_by_valkeys_name(broker, cli, monkeypatch):
    monkeypatch.setenv("RISKWAKE_BROKER", broker.replace("redis", "valkey") + "/0\r")
    assert cli("dead-letters").out == "0 dead letters.\n"


@pytest.mark.parametrize("url", ["127.0.0.1:1", "redis://:hunter2/x@127.0.0.1:1", "redis://[::1"])
def test_a_malformed_broker_is_refused_without_its_password(cli, url):
    result = cli("dead-letters", "--broker", url)
    assert (result.code, "a broker is" in result.err, "hunter2" in result.err) == (1, True, False)
