# See ../contracts.py.
fakes: [neutron, octavia]
prerequisites:
  net: {type: OS::Neutron::Net, properties: {name: net}}
  subnet:
    type: OS::Neutron::Subnet
    properties: {name: subnet, network: net, cidr: 10.0.0.0/24}
  balancer: {type: OS::Octavia::LoadBalancer, properties: {name: balancer, vip_subnet: subnet}}
  listener:
    type: OS::Octavia::Listener
    properties: {name: listener, loadbalancer: balancer, protocol: HTTP, protocol_port: 80}
  pool:
    type: OS::Octavia::Pool
    properties: {name: pool, loadbalancer: balancer, protocol: HTTP, lb_algorithm: ROUND_ROBIN}
  policy:
    type: OS::Octavia::L7Policy
    properties: {name: policy, listener: listener, action: REJECT}

cases:
  OS::Octavia::LoadBalancer:
    uses: [net, subnet]
    sample: {vip_subnet: subnet}
    then: [{description: shop, vip_address: 10.0.0.5}]
  OS::Octavia::Listener:
    uses: [net, subnet, balancer, pool]
    sample: {default_pool: pool, protocol: HTTP, protocol_port: 80, allowed_cidrs: [10.0.0.0/8]}
    then: [{allowed_cidrs: null, connection_limit: 9, protocol_port: 81}]
  OS::Octavia::Pool:
    uses: [net, subnet, balancer, listener]
    sample:
      listener: listener
      protocol: HTTP
      lb_algorithm: ROUND_ROBIN
      session_persistence: {type: APP_COOKIE, cookie_name: id}
    then: [{session_persistence: null, lb_algorithm: SOURCE_IP, protocol: PROXY}]
  OS::Octavia::PoolMember:
    uses: [net, subnet, balancer, pool]
    sample: {pool: pool, subnet: subnet, address: 10.0.0.7, protocol_port: 80, tags: [a]}
    then: [{weight: 0, tags: null, monitor_port: 81}]
  OS::Octavia::HealthMonitor:
    uses: [net, subnet, balancer, pool]
    sample: {pool: pool, type: HTTP, delay: 5, timeout: 3, max_retries: 2, url_path: /up}
    then:
      - {max_retries_down: 5}
      - {max_retries_down: null, url_path: null, delay: 9, type: TCP}
  OS::Octavia::L7Policy:
    uses: [net, subnet, balancer, listener, pool]
    sample: {listener: listener, action: REDIRECT_TO_URL, redirect_url: "http://a.test", position: 5}
    then: [{action: REDIRECT_TO_POOL, redirect_url: null, redirect_pool: pool}]
  OS::Octavia::L7Rule:
    uses: [net, subnet, balancer, listener, policy]
    sample: {l7policy: policy, type: HEADER, key: Host, compare_type: EQUAL_TO, value: shop}
    then: [{type: PATH}, {type: COOKIE}, {type: PATH, key: null, invert: true}]
