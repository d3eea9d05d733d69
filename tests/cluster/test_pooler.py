from services import eventually, pgbouncer
from traffic import team_run


def test_replicas_work_behind_pgbouncer_with_transaction_pooling(store, broker, replica):
    with (
        pgbouncer(store) as pooled,
        replica("worker", broker, pooled) as worker,
        replica("receiver", broker, pooled) as receiver,
    ):
        # Often enough that psycopg would prepare each statement, in sessions that are shared.
        for _ in range(12):
            trace = receiver.export(team_run(error="no"))
            assert len(eventually(lambda trace=trace: receiver.run(trace.id))["steps"]) == 3
        assert worker.get("/api/v1/causes?app=shop").json()["total"]["failures"] == 12
        assert [each.metric("riskwake_faults_total") for each in (worker, receiver)] == [0, 0]
