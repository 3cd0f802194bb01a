"""Nova's resource types.

Start with `server`, whose life cycle is in `base`. `interfaces`, `nics` and `ports` handle a
server's networking, and `disks` its block devices.
"""
