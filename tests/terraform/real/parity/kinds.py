"""The resource types that are drawn, each with the values that its properties may have.

`@` in a text stands for a word that only one resource of one tool has. A property whose values
include None may be left out. `Ref` is an attribute of an earlier resource of some type.
"""

import json
from typing import NamedTuple


class Ref(NamedTuple):
    type: str
    attribute: str


def rule(port):
    unused = dict.fromkeys(("ipv6_cidr_blocks", "prefix_list_ids", "security_groups", "self"))
    ports = {"protocol": "tcp", "from_port": port, "to_port": port, "description": None}
    return ports | {"cidr_blocks": ["10.0.0.0/8"]} | unused


def policy(service):
    allowed = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": service}}
    return {"Version": "2012-10-17", "Statement": [allowed]}


MAPS = [None, {"a": "1"}, {"a": "2"}, {"a": "1", "b": "2"}]
TEXTS = [
    "one",
    "two",
    Ref("random_id", "hex"),
    Ref("random_pet", "id"),
    Ref("random_pet", "separator"),
    Ref("time_offset", "rfc3339"),
    Ref("time_offset", "base_rfc3339"),
]
# An owner that is left out stays as it was, and then either tool may drop the role too early.
ROLE = ["admin", Ref("postgresql_role", "name")]

KINDS = {
    "random_id": {"byte_length": [4, 8], "prefix": [None, "a-"], "keepers": MAPS},
    "random_pet": {"length": [None, 2, 3], "separator": [None, "-", "_"], "prefix": [None, *TEXTS]},
    "random_password": {"length": [12, 16], "special": [None, True, False]},
    "random_integer": {"min": [1, 2], "max": [50, 60], "seed": [None, "a"]},
    "tls_private_key": {"algorithm": ["ECDSA", "ED25519"], "ecdsa_curve": [None, "P224", "P256"]},
    "tls_self_signed_cert": {
        "private_key_pem": [Ref("tls_private_key", "private_key_pem")],
        "validity_period_hours": [24, 48],
        "early_renewal_hours": [None, 0, 1],
        "allowed_uses": [["server_auth"], ["server_auth", "client_auth"]],
        "subject": [None, [{"common_name": "a.test"}], [{"common_name": "b.test"}]],
    },
    "time_offset": {
        "base_rfc3339": ["2030-01-01T00:00:00Z", "2031-01-01T00:00:00Z"],
        "offset_days": [1, 2],
        "triggers": MAPS,
    },
    "time_sleep": {"create_duration": ["1ms", "2ms"], "triggers": MAPS},
    "local_file": {
        "filename": ["@", "@.txt"],
        "content": [*TEXTS, Ref("tls_self_signed_cert", "cert_pem"), Ref("local_file", "filename")],
        "file_permission": [None, "0777", "0600"],
    },
    "restapi_object": {
        "path": ["/things"],
        "data": ['{"id":"@","n":1}', '{"id":"@","n":2}', '{"id":"@","m":1,"n":1}'],
        "force_new": [None, ["n"]],
        "debug": [None, False],
    },
    "postgresql_role": {
        "name": ["@"],
        "login": [None, False, True],
        "connection_limit": [None, -1, 5],
        "password": [None, "a password", Ref("random_password", "result")],
        "roles": [None, ["pg_monitor", "pg_checkpoint"], ["pg_checkpoint", "pg_monitor"]],
        "skip_reassign_owned": [True],
    },
    "postgresql_database": {
        "name": ["@"],
        "owner": ROLE,
        "encoding": [None, "UTF8", "LATIN1"],
        "connection_limit": [None, 50],
    },
    "postgresql_schema": {"name": ["@", "@_b"], "database": [Ref("postgresql_database", "name")]},
    "aws_vpc": {"cidr_block": ["10.0.0.0/16", "10.0.0.0/17"], "tags": MAPS},
    "aws_subnet": {
        "vpc_id": [Ref("aws_vpc", "id")],
        "cidr_block": ["10.0.#.0/24", "10.0.#.0/25"],
        "tags": MAPS,
    },
    "aws_security_group": {
        "vpc_id": [Ref("aws_vpc", "id")],
        "name": ["@", "@-b"],
        "description": [None, "Managed by Terraform", "web"],
        "ingress": [None, [rule(22)], [rule(22), rule(80)], [rule(80), rule(22)]],
    },
    "aws_ssm_parameter": {
        "name": ["@", "@-b"],
        "type": ["String"],
        "insecure_value": [*TEXTS, Ref("aws_security_group", "name"), Ref("aws_subnet", "id")],
    },
    "aws_iam_role": {
        "name": ["@", "@-b"],
        "description": [None, "a"],
        "assume_role_policy": [
            json.dumps(policy("ec2.amazonaws.com")),
            json.dumps(policy("ec2.amazonaws.com"), indent=1),
            json.dumps(policy("lambda.amazonaws.com")),
        ],
    },
    "aws_iam_role_policy": {
        "role": [Ref("aws_iam_role", "name")],
        "name": ["@"],
        "policy": [
            json.dumps({"Version": "2012-10-17", "Statement": [statement]})
            for action in ("s3:GetObject", "s3:PutObject")
            for statement in [{"Effect": "Allow", "Action": action, "Resource": "*"}]
        ],
    },
    "aws_cloudwatch_log_group": {"name": ["@", "@-b"], "retention_in_days": [None, 0, 7]},
}
