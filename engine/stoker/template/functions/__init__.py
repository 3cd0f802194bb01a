"""The template functions. Start with `references`, which has `get_param` and `get_attr`.

`text`, `structures` and `logic` have the other built-in functions. `external` has yaql, which
`sandbox` keeps within the limits, and the functions of plugins. `stoker.template.dialects` says
which version has which function.
"""
