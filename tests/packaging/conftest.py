import os

collect_ignore_glob = [] if os.environ.get("STOKER_TEST_SLOW") else ["test_*.py"]
