# See ../contracts.py.
fakes: [glance]
cases:
  OS::Glance::WebImage:
    sample:
      location: https://images.test/a
      disk_format: raw
      container_format: bare
      os_distro: debian
      tags: [b, a]
      extra_properties: {a: "1", b: "1"}
    then:
      - name: second
        active: false
        architecture: x86_64
        os_distro: null
        kernel_id: 11111111-1111-1111-1111-111111111111
        tags: null
        extra_properties: {b: "2", c: "1"}
