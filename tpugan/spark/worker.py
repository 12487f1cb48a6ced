"""The process that a barrier task starts: `python -m tpugan.spark.worker REQUEST OUTCOME_FILE`."""

import dataclasses
import json
import os
import sys
import threading
import traceback
from typing import Any

from tpugan.errors import RunError, UserError


def _exit_with_the_task() -> None:
    os.read(0, 1)
    os._exit(1)


def _outcome(request: dict[str, Any]) -> dict[str, Any]:
    from tpugan.config.serialization import from_json
    from tpugan.training.train import train

    try:
        return dataclasses.asdict(train(**{**request, "data": from_json(request["data"])}))
    except (UserError, RunError) as error:
        return {"error": str(error), "is_user_error": isinstance(error, UserError)}
    except Exception as error:
        traceback.print_exc()
        return {"error": f"{type(error).__name__}: {error}", "is_user_error": False}


def main(request: str, path: str) -> None:
    threading.Thread(target=_exit_with_the_task, daemon=True).start()
    outcome = _outcome(json.loads(request))
    with open(f"{path}.partial", "w") as file:
        json.dump(outcome, file)
    os.replace(file.name, path)
    if "error" in outcome:
        os._exit(1)  # An orderly exit would wait for peers that are still waiting for this one.


if __name__ == "__main__":
    main(*sys.argv[1:])
