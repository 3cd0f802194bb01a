"""Directories, files and processes on the machine that runs the engine.

The types are in `directory`, `file` and `process`. Start with `entry`, the base class of the first
two. The other modules are their helpers.
"""

from stoker.plugin import hookimpl


@hookimpl
def stoker_types() -> dict[str, str]:
    return {
        "Local::Directory": "stoker_local.directory:Directory",
        "Local::File": "stoker_local.file:File",
        "Local::Process": "stoker_local.process:Process",
    }
