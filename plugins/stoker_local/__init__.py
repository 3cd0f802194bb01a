"""Types that act on this machine."""
