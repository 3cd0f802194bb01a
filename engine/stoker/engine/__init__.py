"""`Engine` and `Run`, which a program, the command, the API and the test kit all use.

Start with `stacks`, which has every verb's signature and docstring. The verbs' bodies are in
`queries`, `planning`, `submit`, `transfer` and `definitions`. `engine` opens and closes an engine,
and `views` has what the verbs give back.
"""
