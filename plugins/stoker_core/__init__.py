"""The resource types and constraints that need no cloud: Heat's, and one of stoker's own.

`stoker_types` below names the module of each type. Start with `values`, which has the simplest
types, and then `groups`, for a type that contains a stack. `mailboxes`, `members`, `rollout` and
`signals` are helpers that several types share.
"""

from stoker.plugin import Deprecated, Fallback, hookimpl
from stoker_core import placeholders


@hookimpl
def stoker_types() -> dict[str, str | Deprecated | Fallback]:
    advice = "it does nothing, as in Heat, and deleting it deletes no object"
    placeholder = Fallback(Deprecated("stoker_core.values:Nothing", advice))
    software_group = "stoker_core.deployment_groups:SoftwareDeploymentGroup"
    structured_group = "stoker_core.deployment_groups:StructuredDeploymentGroup"
    return {
        "OS::Heat::None": "stoker_core.values:Nothing",
        "OS::Heat::Value": "stoker_core.values:Value",
        "OS::Heat::RandomString": "stoker_core.random_string:RandomString",
        "OS::Heat::Delay": "stoker_core.timing:Delay",
        "OS::Heat::TestResource": "stoker_core.timing:TestResource",
        "OS::Heat::ResourceGroup": "stoker_core.groups:ResourceGroup",
        "OS::Heat::ResourceChain": "stoker_core.groups:ResourceChain",
        "OS::Heat::AutoScalingGroup": "stoker_core.scaling:AutoScalingGroup",
        "OS::Heat::ScalingPolicy": "stoker_core.policies:ScalingPolicy",
        "OS::Heat::InstanceGroup": "stoker_core.instance_groups:InstanceGroup",
        "OS::Heat::SoftwareConfig": "stoker_core.configs:SoftwareConfig",
        "OS::Heat::StructuredConfig": "stoker_core.configs:StructuredConfig",
        "OS::Heat::SoftwareComponent": "stoker_core.configs:SoftwareComponent",
        "OS::Heat::CloudConfig": "stoker_core.cloud_init:CloudConfig",
        "OS::Heat::MultipartMime": "stoker_core.cloud_init:MultipartMime",
        "OS::Heat::SoftwareDeployment": "stoker_core.deployments:SoftwareDeployment",
        "OS::Heat::StructuredDeployment": "stoker_core.deployments:StructuredDeployment",
        "OS::Heat::SoftwareDeploymentGroup": software_group,
        "OS::Heat::SoftwareDeployments": Deprecated(software_group),
        "OS::Heat::StructuredDeploymentGroup": structured_group,
        "OS::Heat::StructuredDeployments": Deprecated(structured_group),
        "OS::Heat::WaitCondition": "stoker_core.waiting:WaitCondition",
        "OS::Heat::WaitConditionHandle": "stoker_core.waiting:WaitConditionHandle",
        "OS::Heat::UpdateWaitConditionHandle": "stoker_core.waiting:UpdateWaitConditionHandle",
        "OS::Heat::SwiftSignal": "stoker_core.swift_signals:SwiftSignal",
        "OS::Heat::SwiftSignalHandle": "stoker_core.swift_signals:SwiftSignalHandle",
        "OS::Heat::AccessPolicy": "stoker_core.iam:AccessPolicy",
        "AWS::IAM::User": "stoker_core.iam:User",
        "AWS::IAM::AccessKey": "stoker_core.iam:AccessKey",
        "AWS::CloudFormation::Stack": "stoker_core.stack:Stack",
        "AWS::CloudFormation::WaitCondition": "stoker_core.waiting:AwsWaitCondition",
        "AWS::CloudFormation::WaitConditionHandle": "stoker_core.waiting:AwsWaitConditionHandle",
        "AWS::AutoScaling::AutoScalingGroup": "stoker_core.instance_groups:AwsAutoScalingGroup",
        "AWS::AutoScaling::LaunchConfiguration": "stoker_core.launch:LaunchConfiguration",
        "AWS::AutoScaling::ScalingPolicy": "stoker_core.policies:AwsScalingPolicy",
        "Stoker::StackOutputs": "stoker_core.stack_outputs:StackOutputs",
        **dict.fromkeys(placeholders.NAMES, placeholder),
    }


@hookimpl
def stoker_constraints() -> dict[str, str]:
    names = (
        "cron_expression",
        "dns_domain",
        "dns_name",
        "expiration",
        "ip_addr",
        "ip_or_cidr",
        "iso_8601",
        "json_string",
        "mac_addr",
        "net_cidr",
        "rel_dns_name",
        "timezone",
    )
    return {name: f"stoker_core.constraints:{name}" for name in names}
