"""An async, in-process orchestration engine for Heat templates."""
