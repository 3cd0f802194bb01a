# See ../contracts.py.
fakes: [neutron_legacy]
prerequisites:
  net: {type: OS::Neutron::Net}
  rule: {type: OS::Neutron::FirewallRule}
  rule2: {type: OS::Neutron::FirewallRule}
  policy: {type: OS::Neutron::FirewallPolicy}
  gateway:
    type: OS::Neutron::L2Gateway
    properties: &gateway
      name: rack
      devices: [{device_name: switch, interfaces: [{name: eth1, segmentation_id: [7]}]}]

cases:
  OS::Neutron::FirewallRule:
    sample: {protocol: udp, ip_version: 4}
    then: [{protocol: null}]
  OS::Neutron::FirewallPolicy:
    uses: [rule, rule2]
    sample: {firewall_rules: [$rule, $rule2], audited: true}
    then: [{firewall_rules: [$rule2, $rule]}]
  OS::Neutron::Firewall:
    uses: [policy]
    sample: {firewall_policy_id: $policy}
    then: [{admin_state_up: false}]
  OS::Neutron::L2Gateway:
    admin: true
    sample: *gateway
    then: [{name: row}]
  OS::Neutron::L2GatewayConnection:
    admin: true
    uses: [net, gateway]
    sample: {l2_gateway_id: rack, network_id: $net}
  OS::Neutron::NetworkGateway:
    uses: [net]
    sample:
      devices: [{id: device, interface_name: breth1}]
      connections: [{network: $net}]
    then: [{connections: [{network: $net, segmentation_type: vlan, segmentation_id: 7}]}]
