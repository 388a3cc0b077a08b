"""Checks what a deployment needs of an AWS account, before `scripts/deploy` starts its long build.

Prints one line: the region, and the parameters that it has chosen.
"""

import argparse
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

import boto3
from botocore.exceptions import BotoCoreError, ClientError
from samtranslator.yaml_helper import yaml_parse

TEMPLATE = Path(__file__).with_name("template.yaml")

QUEUES = 3
# Lambda refuses a reservation that leaves the account less than this.
UNRESERVED_MIN = 100
# The template reserves these for downloads and for the sweeper.
FIXED_RESERVATIONS = 10 + 2
# Without reservations, workers leave this many invocations to the API, streams and the sweeper.
LEFT_BY_WORKERS = 4
# The lowest `MaximumConcurrency` that an event source mapping accepts.
WORKER_CONCURRENCY_MIN = 2

# In the `e_machine` field of an ELF header.
X86_64 = 0x3E

QUOTA_REMEDY = 'ask for more "Concurrent executions" for AWS Lambda in the Service Quotas console'

Parameters = dict[str, str]


def note(message: str) -> None:
    print(f"deploy: {message}", file=sys.stderr)


def fail(message: str) -> NoReturn:
    note(message)
    sys.exit(2)


def check_parameters(given: Parameters, declared: dict[str, dict[str, Any]]) -> None:
    for name, value in given.items():
        if name not in declared:
            fail(f"there is no parameter {name}; use one of {', '.join(declared)}")
        rules = declared[name]
        if value not in rules.get("AllowedValues", [value]):
            fail(f"{name} cannot be {value}; give {' or '.join(rules['AllowedValues'])}")
        least, most = rules.get("MinValue", 0), rules.get("MaxValue", sys.maxsize)
        if rules["Type"] == "Number" and not (value.isdecimal() and least <= int(value) <= most):
            bounds = f"from {least} to {most}" if "MaxValue" in rules else f"of {least} or more"
            fail(f"{name} cannot be {value}; give a whole number {bounds}")


def check_binary(binary: Path) -> None:
    try:
        with binary.open("rb") as file:
            header = file.read(20)
    except OSError as error:
        fail(f"cannot read {binary} ({error.strerror}); leave out --binary to build one")
    machine = int.from_bytes(header[18:], "little")
    if not header.startswith(b"\x7fELF") or machine != X86_64:
        fail(f"{binary} is not a Linux program for x86_64; use scripts/build-lambda")


def sign_in() -> boto3.Session:
    """Finds the region where promptmill does. By itself, boto3 would ignore AWS_REGION."""
    try:
        session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
        if not session.region_name:
            fail("no AWS region is configured; set AWS_REGION")
        identity = session.client("sts").get_caller_identity()
    except (BotoCoreError, ClientError) as error:
        fail(
            f"cannot sign in to AWS ({error}); check AWS_REGION, and set AWS_PROFILE, "
            "or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    note(f"deploying to account {identity['Account']} in {session.region_name}")
    return session


def deployed_parameters(session: boto3.Session, stack: str) -> Parameters:
    """Empty before the first deployment."""
    try:
        (found,) = session.client("cloudformation").describe_stacks(StackName=stack)["Stacks"]
    except ClientError as error:
        if "does not exist" in str(error):
            return {}
        raise
    if found["StackStatus"] == "ROLLBACK_COMPLETE":
        fail(f"the stack {stack} failed to be created; delete it in CloudFormation, and try again")
    return {each["ParameterKey"]: each["ParameterValue"] for each in found.get("Parameters", [])}


def reservations(parameters: Parameters) -> int:
    shares = int(parameters["ApiConcurrency"]) + int(parameters["StreamConcurrency"])
    return shares + FIXED_RESERVATIONS


def share_quota(available: int, wanted: Parameters, given: Parameters) -> Parameters:
    """Fits the stack into `available` invocations at once. What the user gave is not overruled."""
    workers = int(wanted["WorkerConcurrency"]) if wanted["LambdaWorkers"] == "true" else 0
    needed = reservations(wanted) + max(UNRESERVED_MIN, QUEUES * workers)
    if given.get("ReserveConcurrency") != "false":
        if available >= needed:
            return {"ReserveConcurrency": "true"}
        shortfall = f"Lambda has room for {available} invocations, and reservations need {needed}"
        if "ReserveConcurrency" in given:
            fail(f"{shortfall}; {QUOTA_REMEDY}")
        note(f"{shortfall}, so streams and ?wait= will end after a second; {QUOTA_REMEDY}")

    fitting = max(WORKER_CONCURRENCY_MIN, (available - LEFT_BY_WORKERS) // QUEUES)
    if workers <= fitting:
        return {"ReserveConcurrency": "false"}
    if "WorkerConcurrency" in given:
        fail(
            f"{workers} workers on each of {QUEUES} queues would starve the API; "
            f"give WorkerConcurrency={fitting}, or {QUOTA_REMEDY}"
        )
    note(f"setting WorkerConcurrency={fitting}; raise it when the quota has been raised")
    return {"ReserveConcurrency": "false", "WorkerConcurrency": str(fitting)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stack")
    parser.add_argument("--binary", type=Path)
    parser.add_argument("parameters", nargs="*", metavar="PARAMETER=VALUE")
    arguments = parser.parse_intermixed_args()

    declared = yaml_parse(TEMPLATE.read_text())["Parameters"]
    given = dict(parameter.split("=", 1) for parameter in arguments.parameters)
    check_parameters(given, declared)
    if arguments.binary:
        check_binary(arguments.binary)

    session = sign_in()
    try:
        deployed = deployed_parameters(session, arguments.stack)
        limits = session.client("lambda").get_account_settings()["AccountLimit"]
    except (BotoCoreError, ClientError) as error:
        fail(f"cannot look at the account ({error}); deploying needs an administrator's rights")

    available = limits["UnreservedConcurrentExecutions"]
    if deployed.get("ReserveConcurrency") == "true":
        available += reservations(deployed)
    wanted = {name: str(rules["Default"]) for name, rules in declared.items()} | deployed | given
    chosen = share_quota(available, wanted, given)
    overrides = (f"{name}={value}" for name, value in chosen.items())
    print(session.region_name, *overrides)


if __name__ == "__main__":
    main()
