"""A cloud's own Heat, as far as the tests and benchmarks need it."""

import anyio

from stoker_openstack.apis import heat


class Heat(heat.Heat):
    async def create_stack(self, name, template, **more):
        """Gives the stack's path."""
        reply = await self.post("/stacks", {"stack_name": name, "template": template, **more})
        return f"/stacks/{name}/{reply['stack']['id']}"

    async def reaches(self, path, status):
        action = status.partition("_")[0]
        while True:
            stack = (await self.get(path, resolve_outputs="false"))["stack"]
            if stack["stack_status"] in (f"{action}_COMPLETE", f"{action}_FAILED"):
                assert stack["stack_status"] == status, stack["stack_status_reason"]
                return
            await anyio.sleep(0.5)
