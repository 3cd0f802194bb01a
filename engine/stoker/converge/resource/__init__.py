"""Works on one row through its plugin. Start with `actions`: create, update and delete.

`plugins` loads the plugin, `calls` calls it within limits, and `context` is the `ctx` that it gets.
`maintenance` suspends, resumes, checks and refreshes a whole stack.
"""
