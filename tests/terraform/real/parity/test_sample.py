from tests.terraform.real.parity.comparing import ALL, compare


async def test_stokers_plan_is_terraforms():
    outcomes, disagreements = await compare(range(25), {*ALL} - {"aws"})
    assert not disagreements, "\n\n".join(disagreements)
    assert all(outcomes[f"the same: {op}"] for op in ("create", "update", "replace", "delete"))
