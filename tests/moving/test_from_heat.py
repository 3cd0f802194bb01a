"""Stacks that the real Heat made are adopted with their owner's rights, and nothing notices."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import httpx
import pytest

from tests.moving.support import (
    GUEST,
    SHARED,
    TRANSPORTS,
    demo,
    ended,
    endpoint,
    openstack,
    outputs,
    reaches,
    scripts_run,
    servers,
    stack_url,
    stoker,
    until,
)

MAGNUM = SHARED / "field-templates/openstack+magnum/magnum/drivers"
FIREWALL = SHARED / "field-templates/onap+demo/heat/vFW"
CLUSTER_FEATURES = (
    *("with_private_network", "with_etcd_volume", "with_volume", "with_master_lb_octavia"),
    *("enable_floating_ip", "enable_lb_floating_ip"),
)
HIDDEN = (
    *("trustee_password", "trust_id", "openstack_ca"),
    *("kube_service_account_key", "kube_service_account_private_key"),
)
UNUSED = (
    *("discovery_url", "region_name", "username", "cluster_uuid", "magnum_url", "auth_url"),
    *("trustee_domain_id", "trustee_user_id", "trustee_username", "project_id"),
)
CLUSTER = {
    **{name: f"the secret {name}" for name in HIDDEN},
    **dict.fromkeys(UNUSED, "example"),
    **{f"{kind}_volume_size": 1 for kind in ("boot", "etcd", "docker")},
    **{f"{kind}_volume_type": "__DEFAULT__" for kind in ("boot", "etcd", "docker")},
    **{f"{kind}_image": "tiny" for kind in ("master", "minion")},
    **{f"{kind}_flavor": "m1.tiny" for kind in ("master", "minion")},
    **dict.fromkeys(("is_cluster_stack", "octavia_enabled"), True),
    **dict.fromkeys(("verify_ca", "cloud_provider_enabled"), False),
    "external_network": "public",
    "fixed_network_name": "cluster",
    "nodes_affinity_policy": "soft-anti-affinity",
    "pods_network_cidr": "10.9.0.0/24",
    "max_node_count": 2,
}
VFW = {
    **{f"{kind}_image_name": "tiny" for kind in ("vfw", "vpg", "vsn")},
    **{f"{kind}_flavor_name": "m1.tiny" for kind in ("vfw", "vpg", "vsn")},
    **dict.fromkeys(("onap_private_net_id", "onap_private_subnet_id"), "onap"),
    "public_net_id": "front",
    "sec_group": "default",
}


# An update in Heat would take the group back to its desired size.
SCALED = """
heat_template_version: 2021-04-16
parameters: {label: {type: string, default: one}}
resources:
  note: {type: OS::Heat::Value, properties: {value: {get_param: label}}}
  group:
    type: OS::Heat::AutoScalingGroup
    properties:
      min_size: 1
      max_size: 3
      desired_capacity: 1
      resource: {type: OS::Neutron::Net, properties: {name: scaled}}
  grow:
    type: OS::Heat::ScalingPolicy
    properties:
      auto_scaling_group_id: {get_resource: group}
      adjustment_type: change_in_capacity
      scaling_adjustment: 1
outputs:
  url: {value: {get_attr: [grow, alarm_url]}}
"""


class Case(NamedTuple):
    files: list
    change: str


class Moved(NamedTuple):
    """What Heat made."""

    servers: set
    alarm_url: str


def with_scripts_that_succeed(source, target):
    """Copy a folder whose scripts stand in for the real ones, and do not all run when joined."""
    for path in source.rglob("*"):
        if path.is_file():
            (copy := target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            copy.write_text("#!/bin/sh\ntrue\n" if path.suffix == ".sh" else path.read_text())
    return target


@pytest.fixture(scope="module")
def cases(folder):
    def case(name, template, environments, parameters, change):
        (own := folder / f"{name}.json").write_text(json.dumps({"parameters": parameters}))
        flags = [word for each in (*environments, own) for word in ("-e", str(each))]
        return name, Case(["-t", str(template), *flags], change)

    drivers = with_scripts_that_succeed(MAGNUM, folder / "drivers")
    cluster = drivers / "k8s_fedora_coreos_v1/templates/kubecluster.yaml"
    features = [drivers / f"common/templates/environments/{n}.yaml" for n in CLUSTER_FEATURES]
    firewall = FIREWALL / "base_vfw.yaml", [FIREWALL / "base_vfw.env"]
    (scaled := folder / "scaled.yaml").write_text(SCALED)
    return dict(
        [
            case("scaled", scaled, [], {}, "label=two"),
            case("cluster", cluster, features, CLUSTER, "number_of_minions=2"),
            case("firewall", *firewall, VFW, "vnf_id=another"),
            *(case(name, GUEST, [], each, "word=two") for name, each in TRANSPORTS.items()),
        ]
    )


@pytest.fixture(scope="module")
def moved(cases, folder, guests):
    neutron, networks = f"{endpoint('network')}/v2.0", []
    for name, cidr in (("front", "10.50.0.0/24"), ("onap", "10.0.0.0/16")):
        made = demo().post(f"{neutron}/networks", json={"network": {"name": name}}).json()
        subnet = {"name": name, "cidr": cidr, "ip_version": 4, "network_id": made["network"]["id"]}
        demo().post(f"{neutron}/subnets", json={"subnet": subnet}).raise_for_status()
        networks.append(subnet["network_id"])
    earlier, alarm_urls = servers(), []

    def move(name):
        openstack("stack", "create", name, *cases[name].files)
        reaches(url := stack_url(name), "CREATE_COMPLETE")
        if name == "scaled":
            alarm_urls.append(outputs(url)["url"])
            httpx.post(*alarm_urls, timeout=120).raise_for_status()
            until(lambda: "SIGNAL_COMPLETE" in demo().get(f"{url}/events").text)
        assert stoker(folder, "adopt", name, "--from-heat", "--let-go")["phase"] == "succeeded"

    with ThreadPoolExecutor(len(cases)) as threads:
        list(threads.map(move, cases))
    left = demo().get(f"{endpoint('orchestration')}/stacks", params={"show_nested": True}).json()
    left = {each["stack_name"] for each in left["stacks"]} & set(cases)
    assert left == {"cluster", "heat"}  # whose servers log in as Heat's users
    for name in left:
        assert demo().get(f"{stack_url(name)}/resources").json() == {"resources": []}
    made = servers() - earlier
    assert len(made) == 7
    yield Moved(made, *alarm_urls)
    assert servers() == earlier
    for each in networks:  # Neutron refuses if a port has leaked
        demo().delete(f"{neutron}/networks/{each}").raise_for_status()


@pytest.mark.parametrize("name", ["cluster", "firewall", "scaled", *TRANSPORTS])
def test_it_plans_empty_and_is_updated_and_deleted(name, cases, moved, server, folder):
    files, url = cases[name].files, stack_url(name)
    own = {each["physical_id"] for each in stoker(folder, "resources", name)} & moved.servers
    assert (own or name == "scaled") and own <= servers()
    if name in TRANSPORTS:
        assert outputs(url)["result"] == "ONE"
    if name == "scaled":
        assert len(demo().networks("scaled")) == 2
        assert outputs(url)["url"] == moved.alarm_url
    plan = stoker(folder, "plan", name, *files)
    assert (plan["steps"], plan["outputs"]) == ([], [])
    preview = openstack("stack", "update", name, *files, "--dry-run", "--show-nested", "-f", "json")
    assert {state for state, found in json.loads(preview).items() if found} == {"unchanged"}

    openstack("stack", "update", name, *files, "--parameter", cases[name].change)
    reaches(url, "UPDATE_COMPLETE")
    assert own <= servers()
    if name in TRANSPORTS:
        assert outputs(url)["result"] == "TWO"
    if name == "scaled":
        httpx.post(moved.alarm_url).raise_for_status()
        until(lambda: len(demo().networks("scaled")) == 3, 60)
        ended(url)
    shown = demo().get(url).text + server.log.read_text()
    assert not any(CLUSTER[each] in shown for each in HIDDEN)

    demo().delete(url)
    reaches(url, "DELETE_COMPLETE")
    assert not own & servers()
    if name in TRANSPORTS:
        assert scripts_run(*own) == ["BOOT", "CREATE one", "UPDATE two", "DELETE TWO"]
