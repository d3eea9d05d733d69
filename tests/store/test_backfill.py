import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

from traffic import serving

from riskwake.store import backfill
from riskwake.store.store import Store

RELEASED = Path(__file__).parents[1] / "release/stored/0.1.0/runs.db.gz"


def old_store():
    Path("old.db").write_bytes(gzip.decompress(RELEASED.read_bytes()))
    return f"sqlite:///{Path('old.db').absolute()}"


def read(query):
    with closing(sqlite3.connect("old.db")) as connection:
        return connection.execute(query).fetchall()


def test_old_runs_gain_their_causes_and_keep_their_place(cli, monkeypatch):
    url, places = (
        old_store(),
        "SELECT id, started_ns, stored_ns, draw, success FROM runs ORDER BY id",
    )
    before = read(places)
    ((failed,),) = read(
        "SELECT count(*) FROM runs WHERE app = 'shop' AND (NOT success OR recovery = 'repaired')"
    )
    with monkeypatch.context() as interrupted:
        interrupted.setattr(backfill, "work", lambda *_: False)
        with serving(store=url) as server:
            assert "still being counted" in server.get("/causes?app=shop").text
    monkeypatch.setattr(backfill, "_AT_ONCE", 7)
    assert (
        f": {failed} of " in cli("causes", "--app", "shop", "--since", "9999d", "--store", url).out
    )
    assert (failed > 0, read(places)) == (True, before)
    with closing(Store(url)) as store, store.causes("shop", "9999d") as period:
        assert period.totals().complete
