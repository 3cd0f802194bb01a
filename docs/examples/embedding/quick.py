import asyncio

from stoker import Engine, SQLiteStore

TEMPLATE = """
heat_template_version: wallaby
parameters:
  size: {type: number}
resources:
  key: {type: OS::Heat::RandomString, properties: {length: {get_param: size}}}
outputs:
  key: {value: {get_attr: [key, value]}}
"""


async def main() -> None:
    async with Engine(SQLiteStore("stacks.db")) as engine:
        run = await engine.apply("demo", TEMPLATE, parameters={"size": 12})
        async for event in run.events():
            print(event.resource or "(stack)", event.status)
        outputs = await run.outputs()  # raises StackFailed, which lists every root cause
        print(len(outputs["key"]))


asyncio.run(main())
