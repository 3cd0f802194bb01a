"""The tests under real/ run real providers, from the folders in STOKER_TEST_PROVIDERS."""

import os

collect_ignore = [] if os.environ.get("STOKER_TEST_PROVIDERS") else ["real"]
