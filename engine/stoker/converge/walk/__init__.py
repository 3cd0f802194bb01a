"""What a plan and its apply share. Start with `walker`, and then read `decide`.

`goal` is a parsed revision, and `stacks` is one root or nested stack during a walk. `desired` turns
a definition into properties, with the help of `evaluation`, `values` and `lookups`.
`implicit_edges` adds the order that types ask for. `row_fields` says what a row records.
`imports`, `export_format` and `edits` take objects over and move them. `guard` refuses destruction.
"""
