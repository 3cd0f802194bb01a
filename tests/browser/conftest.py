"""These tests need chromium and playwright, so they are collected only on request."""

import os

collect_ignore_glob = [] if os.environ.get("STOKER_TEST_BROWSER") else ["test_*.py"]
