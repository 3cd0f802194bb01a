"""CloudFormation's EC2 types. Start with `instance`.

They are built on the types of Nova, Neutron and Cinder.
"""
