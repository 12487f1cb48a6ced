"""Compiles XLA programs with libtpu. The compiler's own Python runs this file, so it imports nothing of tpugan.

    python compile_for_tpu.py FOLDER

FOLDER holds request.json and a NAME.hlo for each program. The results go to reply.json.
"""

import json
import pathlib
import re
import runpy
import sys
from typing import Any

_STABLEHLO = pathlib.Path(__file__).parents[1] / "engines" / "stablehlo.py"
_USED = re.compile(r"(?:Used |required for [^(\n]*\()([\d.]+)([KMGTP]?)")
_ONE_ARRAY = re.compile(r"Allocation \(size=(\d+)\) would exceed memory")


def compile_all(request: dict[str, Any], folder: pathlib.Path) -> dict[str, Any]:
    from jax.experimental import topologies

    devices = topologies.get_topology_desc(request["topology"], "tpu", **request["options"]).devices
    return {
        "cores": len(devices),
        "bytes_available": devices[0].device_memory_bytes_limit,
        "programs": {
            name: _compile((folder / f"{name}.hlo").read_bytes(), devices) for name in request["programs"]
        },
    }


def refusal(message: str) -> dict[str, Any]:
    """The compiler gives the size of a program that does not fit only in its error."""
    if used := _USED.search(message):
        return {"fits": False, "bytes": int(float(used[1]) * 1024 ** " KMGTP".index(used[2] or " "))}
    if one_array := _ONE_ARRAY.search(message):
        return {"fits": False, "bytes": int(one_array[1])}
    if "RESOURCE_EXHAUSTED" in message and "hbm" in message.partition("\n")[0].lower():
        return {"fits": False}
    return {"error": message.strip().partition("\n")[0][:600]}


def _compile(program: bytes, devices: list[Any]) -> dict[str, Any]:
    import jax
    import numpy as np
    from jax._src import compiler, config
    from jax._src.interpreters import mlir
    from jax._src.lib import _jax

    read_module = runpy.run_path(str(_STABLEHLO))["read_module"]
    client = devices[0].client
    options = compiler.get_compile_options(len(devices), 1, np.array(devices)[:, None], backend=client)
    # Tuning for speed takes most of a compilation's time, and hardly changes the memory or the FLOPs.
    build = options.executable_build_options
    build.exec_time_optimization_effort = -1.0
    build.optimization_level = config.EffortLevel.O0.value
    build.debug_options.xla_backend_optimization_level = 0
    try:
        with mlir.make_ir_context(), mlir.ir.Location.unknown():
            module, sums = read_module(program, len(devices), partitioned=False)
            compiled = client.compile(module, _jax.DeviceList(tuple(devices)), options)
    except jax.errors.JaxRuntimeError as error:
        return refusal(str(error))
    memory = compiled.get_compiled_memory_stats()
    costs = compiled.cost_analysis()
    # A variable's output aliases its input.
    arrays = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return {
        "fits": True,
        "bytes": arrays + memory.temp_size_in_bytes + memory.generated_code_size_in_bytes,
        "flops": costs.get("flops", 0),
        "bytes_moved": costs.get("bytes accessed", 0),
        "sums": sums,
    }


if __name__ == "__main__":
    folder = pathlib.Path(sys.argv[1])
    reply = compile_all(json.loads((folder / "request.json").read_text()), folder)
    (folder / "reply.json").write_text(json.dumps(reply))
