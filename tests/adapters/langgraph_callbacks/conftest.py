from one_store import one_store  # noqa: F401
