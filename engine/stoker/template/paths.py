"""The way from the top of a file to one of its parts."""

Path = tuple[str | int, ...]


def path_text(path: Path) -> str:
    parts = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(parts).removeprefix(".")
