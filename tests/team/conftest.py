from tests.store.server import WANTED, postgres, postgres_url  # noqa: F401

collect_ignore = [] if WANTED else ["test_pull_requests.py"]
