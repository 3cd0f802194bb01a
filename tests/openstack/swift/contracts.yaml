# See ../contracts.py.
fakes: [swift]
live: [swift]
cases:
  OS::Swift::Container:
    sample: {name: "shop é?#", X-Container-Meta: {Colour: red, size_in_kg: 5}}
    then:
      - X-Container-Read: ".referrer: *, .rlistings"
        X-Container-Write: "a:b"
        X-Container-Meta: {Colour: grün}
        X-Account-Meta: {Owner: shop}
        PurgeOnDelete: true
      - {X-Container-Read: null, X-Account-Meta: null, name: depot}
  AWS::S3::Bucket:
    sample: {AccessControl: PublicReadWrite, Tags: [{Key: Team, Value: a}]}
    then:
      - AccessControl: AuthenticatedRead
        WebsiteConfiguration: {IndexDocument: index.html}
        Tags: [{Key: Cost, Value: b}]
      - {AccessControl: null, WebsiteConfiguration: null}
  OS::Heat::SwiftSignalHandle:
    sample: {}
  OS::Heat::DeployedServer:
    sample: {software_config_transport: POLL_TEMP_URL, deployment_swift_data: {container: c, object: a/b}}
    then: [{name: rack-1, software_config_transport: ZAQAR_MESSAGE}]
    exempt:
      scope: only its feed is in a cloud, and that records its own scope
