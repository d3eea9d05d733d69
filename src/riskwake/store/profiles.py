"""Profiles, how each was fitted, and which one each app uses."""

import time

import sqlalchemy as sa

from riskwake.formats.profile_bundle import pack, unpack
from riskwake.model.errors import InputError
from riskwake.model.fit_report import FitReport
from riskwake.model.profile import Profile
from riskwake.store.database import Database, lock, upsert
from riskwake.store.fit_jobs import FitJobs
from riskwake.store.schema import activations, fits, profiles
from riskwake.store.versions import require_version, version_of

_WRITE_PROFILE = upsert(profiles)
_WRITE_FIT = upsert(fits, "fitted_ns", "body")
_ACTIVATIONS = sa.select(activations.c.app, activations.c.profile_id).order_by(activations.c.id)


class Profiles:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.jobs = FitJobs(database)

    def save(self, profile: Profile) -> None:
        with self._database.writing() as connection:
            connection.execute(_WRITE_PROFILE, {"id": profile.id, "body": pack(profile)})

    def bundle(self, profile_id: str) -> bytes | None:
        query: sa.Select[bytes] = sa.select(profiles.c.body).where(profiles.c.id == profile_id)
        with self._database.reading() as connection:
            return connection.scalar(query)

    def load(self, profile_id: str) -> Profile | None:
        bundle = self.bundle(profile_id)
        return None if bundle is None else unpack(bundle)

    def offer(self, app: str, profile: Profile, report: FitReport) -> None:
        """Lists a profile among those that the app may activate."""
        self.save(profile)
        now = time.time_ns()
        with self._database.writing() as connection:
            lock(connection, [f"profiles of {app}"])
            earlier = _report(connection, app, report.profile_id)
            # Once a profile is active, no runs are left to compare it on: keep what was found.
            if earlier and earlier.comparison and not report.comparison:
                report = report.replace(comparison=earlier.comparison, not_compared=None)
            body = report.replace(stored_ns=now).model_dump_json()
            row = {"app": app, "profile_id": profile.id, "fitted_ns": now, "body": body}
            connection.execute(_WRITE_FIT, row)

    def offered(self, app: str) -> list[FitReport]:
        """Newest first."""
        query = sa.select(fits.c.body).where(fits.c.app == app)
        with self._database.reading() as connection:
            found = connection.scalars(query.order_by(fits.c.fitted_ns.desc()))
            return [FitReport.model_validate_json(body) for body in found]

    def activate(self, app: str, profile_id: str, expected: str | None = None) -> None:
        """With `expected`, raises `Changed` unless that is still the app's `version`."""
        with self._database.writing() as connection:
            _claim(connection, app, expected)
            if _report(connection, app, profile_id) is None:
                raise InputError(f"the app {app!r} has no profile {profile_id!r}")
            if connection.scalar(_stack(app).limit(1)) != profile_id:
                connection.execute(activations.insert(), {"app": app, "profile_id": profile_id})

    def restore(self, app: str, expected: str | None = None) -> str | None:
        """Goes back to the profile that was active before, or to none. Returns its id."""
        top = sa.select(sa.func.max(activations.c.id)).where(activations.c.app == app)
        with self._database.writing() as connection:
            _claim(connection, app, expected)
            if (newest := connection.scalar(top)) is None:
                raise InputError(f"the app {app!r} has no active profile")
            connection.execute(activations.delete().where(activations.c.id == newest))
            return connection.scalar(_stack(app).limit(1))

    def history(self, app: str) -> list[str]:
        """The active profile's id, then those that restoring would bring back, in turn."""
        with self._database.reading() as connection:
            return list(connection.scalars(_stack(app)))

    def version(self, app: str) -> str:
        return version_of(self.history(app))

    def active(self) -> dict[str, str]:
        """Profile ids by app."""
        with self._database.reading() as connection:
            return active(connection)


def active(connection: sa.Connection) -> dict[str, str]:
    return {row.app: row.profile_id for row in connection.execute(_ACTIVATIONS)}


def _claim(connection: sa.Connection, app: str, expected: str | None) -> None:
    lock(connection, [f"profiles of {app}"])
    version = version_of(list(connection.scalars(_stack(app))))
    require_version(version, expected, "the active profile")


def _report(connection: sa.Connection, app: str, profile_id: str) -> FitReport | None:
    query = sa.select(fits.c.body).where(fits.c.app == app, fits.c.profile_id == profile_id)
    body = connection.scalar(query)
    return None if body is None else FitReport.model_validate_json(body)


def _stack(app: str) -> sa.Select[str]:
    query = sa.select(activations.c.profile_id).where(activations.c.app == app)
    return query.order_by(activations.c.id.desc())
