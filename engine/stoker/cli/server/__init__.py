"""What `stoker serve` needs besides its flags, which are in `verbs.serve`.

`auth` makes the authenticator and reads token files. `network` opens the listening socket and sets
up uvicorn on it.
"""
