"""One config, deployed to several servers."""

from typing import ClassVar

from stoker.plugin import After, Attribute, Before, Child, Json, Member, Struct, dump, prop
from stoker_core.deployments import DeploymentProperties, SubstitutionProperties
from stoker_core.groups import BatchedGroup
from stoker_core.members import member_map
from stoker_core.rollout import BatchPolicy


class DeploymentPolicy(Struct):
    batch_create: BatchPolicy | None = prop("Deploy to the servers in batches.", default=None)
    rolling_update: BatchPolicy | None = prop("Update the deployments in batches.", default=None)


class SoftwareDeploymentGroup(DeploymentProperties, BatchedGroup, update_policy=DeploymentPolicy):
    """A SoftwareDeployment for each of several servers.

    An output of the config is an attribute, which maps each server's name to its value.
    """

    servers: dict[str, Json] = prop(
        "A map from names, which the deployments take, to servers' IDs.",
        update_allowed=True,
        partial=True,
    )

    member_type: ClassVar[str] = "OS::Heat::SoftwareDeployment"
    attributes = {
        "deploy_stdouts": Attribute("What the config printed, by server."),
        "deploy_stderrs": Attribute("What it printed as errors, by server."),
        "deploy_status_codes": Attribute("Its exit status, by server."),
    }

    def child(self, before: Before) -> Child:
        shared = {key: value for key, value in dump(self).items() if value is not None}
        del shared["servers"]
        return Child(
            {
                name: Member(self.member_type, {**shared, "server": server})
                for name, server in self.servers.items()
            }
        )

    def get_attribute(self, stack: After, name: str, *path: Json) -> Json:
        own = name.removesuffix("s") if name in self.attributes else name
        return member_map(stack, path, own)


class StructuredDeploymentGroup(SubstitutionProperties, SoftwareDeploymentGroup):
    """A StructuredDeployment for each of several servers.

    An output of the config is an attribute, which maps each server's name to its value.
    """

    member_type = "OS::Heat::StructuredDeployment"
