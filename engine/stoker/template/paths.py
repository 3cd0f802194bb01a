"""A path within a file, as a tuple of keys and indexes."""

Path = tuple[str | int, ...]


def path_text(path: Path) -> str:
    parts = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(parts).removeprefix(".")
