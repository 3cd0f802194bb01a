"""Times stoker and Terraform on the same provider binary, and checks each result.

python -m tests.benchmarks.providers [RESOURCES]

It needs `terraform` on the PATH, and the providers random and aws in STOKER_TEST_PROVIDERS.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.terraform.real.parity.terraform import Terraform
from tests.terraform.real.services import PROVIDERS

AWS = """
heat_template_version: wallaby
resources:
  aws: {type: TF::Provider::aws, properties: {region: us-east-1}}
  vpc: {type: TF::aws_vpc, properties: {provider: &aws {get_resource: aws}}}
  subnet: {type: TF::aws_subnet, properties: {provider: *aws, vpc_id: {get_resource: vpc}}}
  server: {type: TF::aws_instance, properties: {provider: *aws, subnet_id: {get_resource: subnet}}}
  bucket: {type: TF::aws_s3_bucket, properties: {provider: *aws}}
"""


def timed(work, *words):
    began = time.perf_counter()
    return work(*words), time.perf_counter() - began


def main(count, folder):
    def stoker(*words):
        command = [Path(sys.executable).with_name("stoker"), *words, "--json"]
        variables = os.environ | {"STOKER_TERRAFORM__PROVIDERS": PROVIDERS}
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=True)
        return json.loads(done.stdout)

    given = {f"r{at}": {"byte_length": 8, "prefix": f"r{at}-"} for at in range(count)}
    resources = {
        name: {"type": "TF::random_id", "properties": each} for name, each in given.items()
    }
    template = {"heat_template_version": "wallaby", "resources": resources}
    (folder / "ids.json").write_text(json.dumps(template))
    (folder / "aws.yaml").write_text(AWS)
    terraform = Terraform(folder / "tf", PROVIDERS, {"random": "registry.terraform.io/hashicorp"})
    terraform.write({"resource": {"random_id": given}})
    for file in ("ids.json", "aws.yaml"):
        stoker("validate", "-t", file)  # as `terraform init` is, filling the cache is not timed

    print(f"| {count} of `random_id` | stoker | Terraform | Ratio |\n| --- | --- | --- | --- |")
    for step, ours, theirs, said in (
        ("Create", "apply s -t ids.json", "apply -auto-approve", f"{count} added"),
        ("A plan that reads each", "plan s -t ids.json --refresh", "plan", "No changes"),
        ("Delete", "delete s --yes", "destroy -auto-approve", f"{count} destroyed"),
    ):
        answer, own = timed(stoker, *ours.split())
        printed, other = timed(terraform.run, *theirs.split())
        assert said in printed and not answer.get("steps")
        assert step != "Create" or len(stoker("resources", "s")) == count
        print(f"| {step} | {own:.1f} s | {other:.1f} s | {other / own:.1f} |", flush=True)
    print(f"validate of an aws template: {timed(stoker, 'validate', '-t', 'aws.yaml')[1]:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 1000, Path(scratch))
