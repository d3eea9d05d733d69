from services import any_store, postgresql_server  # noqa: F401
