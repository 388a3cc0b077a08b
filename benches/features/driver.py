"""Does through the Python package what each line of its input asks, and answers in a line."""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import promptmill as pm


def answer(client: pm.Client, request: list[Any]) -> object:
    match request:
        case ["run", file, fields]:
            # The package reuses answers unasked.
            fields.pop("cache", None)
            return client.run(Path(file), **fields).job_id
        case ["results", job]:
            return len(client.job(job).results())
        case ["status", job]:
            return client.job(job).raw
        case ["retry", job]:
            return client.job(job).retry().raw
        case ["delete", job]:
            client.job(job).delete()
            return None
        case ["jobs"]:
            return [job.raw for job in client.jobs()]
    raise ValueError(f"unknown request: {request}")


def main() -> None:
    warnings.simplefilter("ignore", pm.FailedRowsWarning)
    warnings.simplefilter("ignore", pm.InputWarning)
    client = pm.Client()
    for line in sys.stdin:
        print(json.dumps(answer(client, json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
