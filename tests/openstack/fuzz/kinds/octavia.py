"""Octavia's kinds."""

from stoker_openstack.apis.octavia import (
    L7_POLICIES,
    L7_RULES,
    LISTENERS,
    LOAD_BALANCERS,
    MEMBERS,
    MONITORS,
    POOLS,
)
from tests.openstack.fuzz.design import of_kind, properties_of
from tests.openstack.fuzz.kinds import neutron
from tests.openstack.fuzz.kinds.base import (
    DESCRIPTION,
    ENABLED,
    NAME,
    TAGS,
    Kind,
    Link,
    Listing,
    Prop,
    ref,
    required,
    some,
)

_TLS_SETTINGS = ("tls_ciphers", "tls_versions", "alpn_protocols")

# Questions about a design


def _balancer_fits(design, key, balancer):
    network = properties_of(design, balancer["vip_subnet"])["network"]
    subnet, address = balancer["vip_subnet"], balancer.get("vip_address")
    return neutron.filters(design, network) and neutron.place_fits(design, network, subnet, address)


def _balancer_of(design, pool):
    return pool.get("loadbalancer") or properties_of(design, pool["listener"])["loadbalancer"]


def _can_serve(design, pool, listener):
    same_balancer = _balancer_of(design, pool) == listener["loadbalancer"]
    return same_balancer and (listener["protocol"], pool["protocol"]) != ("HTTP", "TCP")


def _listener_fits(design, key, listener):
    pool = "default_pool" in listener and properties_of(design, listener["default_pool"])
    return not pool or ("listener" not in pool and _can_serve(design, pool, listener))


def _listener_claims(design, key, listener):
    yield ("port", listener["loadbalancer"]["ref"], listener["protocol_port"])
    if "default_pool" in listener:
        yield ("default pool", key)


def _pool_fits(design, key, pool):
    if "listener" not in pool:
        return "loadbalancer" in pool
    return _can_serve(design, pool, properties_of(design, pool["listener"]))


def _member_fits(design, key, member):
    """An address that is read from a port or a server must be its only one."""
    source = properties_of(design, member["address"])
    if "networks" in source:
        [first, *others] = source["networks"]
        return not others and first.keys() <= {"network", "subnet", "fixed_ip"}
    return "in" in member["address"] or neutron.sole_subnet(design, source) is not None


def _member_claims(design, key, member):
    source = member["address"].get("ref") or tuple(member["address"].values())
    return [("member", member["pool"]["ref"], source, member["protocol_port"])]


def _monitor_fits(design, key, monitor):
    return monitor["type"] == "HTTP" or not monitor.keys() & {*_HTTP_CHECK}


def _policies_before(design, key, policy):
    """Policies that are made at once get their positions by chance, so each waits its turn."""
    siblings = of_kind(design, "l7policy", listener=policy["listener"])
    order = sorted(siblings, key=lambda each: (siblings[each].get("position", 99), each))
    return order[: order.index(key)]


def _policy_fits(design, key, policy):
    listener = properties_of(design, policy["listener"])
    targets = {"REDIRECT_TO_POOL": {"redirect_pool"}, "REDIRECT_TO_URL": {"redirect_url"}}
    pool = "redirect_pool" in policy and properties_of(design, policy["redirect_pool"])
    return (
        listener["protocol"] == "HTTP"
        and policy.keys() & {"redirect_pool", "redirect_url"}
        == targets.get(policy["action"], set())
        and (not pool or _can_serve(design, pool, listener))
        and policy.get("position") in (None, len(_policies_before(design, key, policy)) + 1)
    )


def _l7_rule_fits(design, key, rule):
    return ("key" in rule) == (rule["type"] in ("HEADER", "COOKIE"))


# Values


def _member_address(draw):
    if draw.random.random() < 0.3:
        return neutron.other_address(draw)
    source = draw.reference("port", "server")
    is_server = "networks" in properties_of(draw.design, source)
    return source | {"attr": ["first_address"] if is_server else ["fixed_ips", 0, "ip_address"]}


def _kind(name, props, **options):
    props = props | {"admin_state_up": ENABLED}
    return Kind(f"OS::Octavia::{name}", props, alias=f"OS::Neutron::LBaaS::{name}", **options)


_PROTOCOL = required(["HTTP", "HTTP", "HTTP", "TCP"])
_HTTP_CHECK = {
    "http_method": Prop(["HEAD"]),
    "url_path": Prop(["/health", "/ready"], 0.4, by_hand="/edited"),
    "expected_codes": Prop(["200-204", "200,202"]),
}

KINDS = {
    "balancer": _kind(
        "LoadBalancer",
        {
            "vip_subnet": required(ref("subnet")),
            "vip_address": Prop(
                lambda draw: neutron.own_address(draw, draw.properties["vip_subnet"]), 0.3
            ),
            "name": NAME,
            "description": DESCRIPTION,
            "provider": Prop([], 0, default="amphora"),
        },
        weight=1,
        brings={"listener": 0.9, "floating_ip": 0.3},
        fits=_balancer_fits,
        claims=lambda design, key, own: neutron.address_claims(own.get("vip_address")),
        vanishing=("load balancer",),
    ),
    "listener": _kind(
        "Listener",
        {
            "loadbalancer": required(ref("balancer")),
            "protocol": _PROTOCOL,
            "protocol_port": required([80, 443, 8080]),
            "default_pool": Prop(ref("pool"), 0.15),
            "name": NAME,
            "description": DESCRIPTION,
            "connection_limit": Prop([100, 2000], default=-1, by_hand=5),
            "allowed_cidrs": Prop(
                some(["192.0.2.0/24", "172.16.0.0/12"]), by_hand=["0.0.0.0/0"], guards=True
            ),
        },
        weight=0.3,
        brings={"pool": 0.8, "l7policy": 0.6},
        fits=_listener_fits,
        claims=_listener_claims,
        vanishing=("listener", "default pool"),
    ),
    "pool": _kind(
        "Pool",
        {
            "listener": Prop(ref("listener"), 0.75),
            "loadbalancer": Prop(ref("balancer"), 0.35),
            "protocol": _PROTOCOL,
            "lb_algorithm": required(["ROUND_ROBIN", "LEAST_CONNECTIONS"], by_hand="SOURCE_IP"),
            "session_persistence": Prop(
                [{"type": "SOURCE_IP"}, {"type": "APP_COOKIE", "cookie_name": "session"}],
                by_hand={"type": "HTTP_COOKIE"},
            ),
            "tls_enabled": Prop([True], 0.1, default=False, sets=_TLS_SETTINGS),
            "name": NAME,
            "description": DESCRIPTION,
        },
        weight=0.3,
        brings={"member": 0.8, "monitor": 0.4},
        fits=_pool_fits,
        claims=lambda design, key, own: (
            [("default pool", own["listener"]["ref"])] if "listener" in own else []
        ),
        vanishing=("pool", "default pool"),
    ),
    "member": _kind(
        "PoolMember",
        {
            "pool": required(ref("pool")),
            "address": required(_member_address),
            "protocol_port": required([80, 8080]),
            "subnet": Prop(ref("subnet"), 0.4),
            "weight": Prop([0, 5], default=1, by_hand=9, guards=True),
            "monitor_address": Prop(neutron.other_address, 0.05),
            "monitor_port": Prop([8081, 8082], 0.1),
            "tags": Prop(TAGS),
        },
        weight=0.5,
        fits=_member_fits,
        claims=_member_claims,
        vanishing=("member",),
    ),
    "monitor": _kind(
        "HealthMonitor",
        {
            "pool": required(ref("pool")),
            "type": required(["HTTP", "HTTP", "TCP", "PING"]),
            "delay": required([5, 10], by_hand=30),
            "timeout": required([3, 5]),
            "max_retries": required([2, 3], by_hand=9),
            "max_retries_down": Prop([5], default=3),
            **_HTTP_CHECK,
        },
        weight=0.2,
        fits=_monitor_fits,
        claims=lambda design, key, own: [("monitor", own["pool"]["ref"])],
        vanishing=("health monitor",),
    ),
    "l7policy": _kind(
        "L7Policy",
        {
            "listener": required(ref("listener")),
            "action": required(
                ["REJECT", "REDIRECT_TO_POOL", "REDIRECT_TO_URL"],
                sets=("redirect_pool_id", "redirect_url", "redirect_http_code"),
            ),
            "redirect_pool": Prop(ref("pool"), 0.3, sets=("redirect_pool_id",)),
            "redirect_url": Prop(["https://a.example/", "https://b.example/"], 0.4),
            "position": Prop([1, 2, 3], 0.8, by_hand=1),
            "name": NAME,
            "description": DESCRIPTION,
        },
        weight=0.3,
        brings={"l7rule": 0.6, "l7policy": 0.5},
        fits=_policy_fits,
        depends_on=_policies_before,
        # The key is wrapped so that a group's members cannot race for places on one listener.
        claims=lambda design, key, own: [("policy", own["listener"]["ref"], (key,))],
        vanishing=("L7 policy",),
    ),
    "l7rule": _kind(
        "L7Rule",
        {
            "l7policy": required(ref("l7policy")),
            "type": required(["PATH", "HOST_NAME", "HEADER", "COOKIE"], sets=("key",)),
            "compare_type": required(["EQUAL_TO", "STARTS_WITH", "CONTAINS"]),
            "value": required(["api", "shop"], by_hand="edited"),
            "key": Prop(["X-Site", "lang"], 0.5),
            "invert": Prop([True], default=False, by_hand=True),
        },
        weight=0.1,
        fits=_l7_rule_fits,
        vanishing=("L7 rule",),
    ),
}

# What the service has


def _listener_links(listener):
    def clear(session):
        return LISTENERS.update(session, listener["id"], {"default_pool_id": None})

    if pool := listener["default_pool_id"]:
        yield Link("default pool", (listener["id"], pool), clear)


def _listing(collection, generated=(), derived=(), **options):
    """The operating status is what the last health report said, and no template decides it."""
    is_part = collection is not LOAD_BALANCERS
    generated, derived = ("operating_status", *generated), ("operating_status", *derived)
    return Listing(
        collection, generated=generated, derived=derived, goes_with_parent=is_part, **options
    )


LISTINGS = [
    _listing(
        LOAD_BALANCERS,
        repeats=("listeners", "pools"),
        generated=("vip_address",),
        remove=lambda session, own: LOAD_BALANCERS.delete(session, own["id"], cascade="true"),
    ),
    _listing(
        POOLS,
        repeats=("listeners", "members", "healthmonitor_id"),
        unused=lambda pool: () if pool["tls_enabled"] else _TLS_SETTINGS,
    ),
    _listing(LISTENERS, repeats=("default_pool_id", "l7policies"), links=_listener_links),
    _listing(MEMBERS, under=POOLS, copied=("address",)),
    _listing(MONITORS),
    _listing(L7_POLICIES, repeats=("rules",), generated=("position",), derived=("position",)),
    _listing(L7_RULES, under=L7_POLICIES),
]
