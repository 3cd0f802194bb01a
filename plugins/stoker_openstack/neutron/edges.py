"""The `provides` and `needs` keys of implicit dependencies on Neutron's objects."""


def subnets_of(network: str) -> str:
    """Each subnet provides this. What takes an address from the network needs it."""
    return f"neutron:subnets:{network}"


def interfaces_of(router: str) -> str:
    """Each interface of the router provides this."""
    return f"neutron:interfaces:{router}"


def gateway_of(router: str) -> str:
    """A gateway that is a resource of its own provides this."""
    return f"neutron:gateway:{router}"


ROUTING = "neutron:routing"
"""Every router interface and gateway provides this, and what binds a floating IP needs it.

Which of them joins the address to its port cannot be told from a template: the port may be a
server's or a balancer's, or lie in a nested stack.
"""
