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


def rules_of(policy: str) -> str:
    """Each rule of a QoS policy provides this. Some cannot be added once a server uses it."""
    return f"neutron:qos-rules:{policy}"


def server_on(port: str) -> str:
    """A server provides this for each port that it is given. A port pair needs it."""
    return f"neutron:server-on:{port}"


ROUTING = "neutron:routing"
"""Every router interface and gateway provides this, and what binds a floating IP needs it.

Which of them joins the address to its port cannot be told from a template: the port may be a
server's or a balancer's, or lie in a nested stack.
"""
