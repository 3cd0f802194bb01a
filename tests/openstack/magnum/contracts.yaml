# See ../contracts.py.
fakes: [neutron, glance, cinder, nova, magnum]
live: [magnum]
prerequisites:
  template:
    type: OS::Magnum::ClusterTemplate
    properties: &template
      coe: kubernetes
      image: kube
      flavor: m1.small
      master_flavor: m1.small
      external_network: public
      docker_storage_driver: overlay
      labels: {a: "1"}

cases:
  OS::Magnum::ClusterTemplate:
    admin: true
    sample: {<<: *template, name: a}
    then: [{name: b, public: true}]
  OS::Magnum::Cluster:
    uses: [template]
    sample: {cluster_template: $template}
    then: [{node_count: 2}]
