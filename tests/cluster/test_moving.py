import json
from contextlib import closing

import sqlalchemy as sa
from traffic import serving, team_run

from riskwake.model.label import Label
from riskwake.model.profile import Profile
from riskwake.store.database import Database
from riskwake.store.location import store_url
from riskwake.store.schema import metadata
from riskwake.store.store import Store


def contents(url):
    with closing(Database(url, create=False)) as database, database.reading() as connection:
        return {t.name: set(connection.execute(sa.select(t))) for t in metadata.sorted_tables}


def test_a_store_moves_whole_and_goes_on(store, cli):
    source, ended, still_open = (
        store_url("old.db"),
        team_run(error="broke", task="nul \0 😀"),
        team_run(),
    )
    with serving(store=source, profile=Profile().sealed()) as server:
        server.export(ended)
        server.send_spans(still_open.spans[:2])
        label = Label(step_id=server.run(ended.id)["steps"][1]["id"], says="decisive")
        server.service.store.write(labelled=[(ended.id, label)])
    before = contents(source)

    assert (
        "2 runs, 5 steps, 1 labels, 1 profiles" in cli("move", "--store", source, "--to", store).out
    )
    assert contents(store) == contents(source) == before
    assert "not empty" in cli("move", "--store", source, "--to", store).err

    with serving(store=store) as server, closing(Store(store)) as moved:
        server.export(still_open)
        assert len(server.run(still_open.id)["steps"]) == 3
        moved.write(labelled=[(ended.id, label.replace(says="wrong"))])
        assert len(moved.load(ended.id).labels) == 2
    assert json.loads(cli("show", ended.id, "--store", store, "--json").out)["task"] == "nul \0 😀"
