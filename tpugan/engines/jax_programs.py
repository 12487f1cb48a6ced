"""A lowered step as a JAX function, sharded over a mesh of devices."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.experimental
import jax.export
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from tpugan.engines.lowering import Program
from tpugan.engines.stablehlo import read_module

AXIS = "replicas"
# Every device has all of an array; or its own rows of a batch; or its own rows of each batch in a stack.
WHOLE, ROWS, STACKED_ROWS = PartitionSpec(), PartitionSpec(AXIS), PartitionSpec(None, AXIS)

Arrays = dict[str, jax.Array]


def int64_allowed() -> Any:
    """Positions and the step are int64. The context leaves the user's own JAX code as it is."""
    return jax.enable_x64(True) if hasattr(jax, "enable_x64") else jax.experimental.enable_x64(True)


def train_steps(program: Program, mesh: Mesh | AbstractMesh, **options: Any) -> Any:
    """(variables, batches, first, last) -> (variables, logs), for the steps on `batches[first:last]`.

    The bounds are arguments, so one compiled step serves calls of any length, and all round alike. The logs are
    stacked as the batches are, and the variables' buffers are donated.
    """

    def on_shard(
        variables: Arrays, batches: Arrays, first: jax.Array, last: jax.Array
    ) -> tuple[Arrays, Arrays]:
        def step(index: Any, carried: tuple[Arrays, Arrays]) -> tuple[Arrays, Arrays]:
            features = {name: stack[index] for name, stack in batches.items()}
            logs, updated = _call(program, mesh.size, carried[0], features)
            return updated, {name: carried[1][name].at[index].set(log) for name, log in logs.items()}

        length = len(next(iter(batches.values())))
        logs = {name: jnp.zeros((length, *x.shape), x.dtype) for name, x in _shapes(program.outputs).items()}
        if length == 1:
            return step(0, (variables, logs))
        return jax.lax.fori_loop(first, last, step, (variables, logs))

    specs = (WHOLE, STACKED_ROWS, WHOLE, WHOLE)
    sharded = jax.shard_map(on_shard, mesh=mesh, in_specs=specs, out_specs=WHOLE, check_vma=False)
    return jax.jit(sharded, donate_argnums=0, **options)


def inference_step(program: Program, mesh: Mesh, **options: Any) -> Any:
    """(variables, batch) -> the outputs for the whole batch."""

    def on_shard(variables: Arrays, features: Arrays) -> Arrays:
        return _call(program, mesh.size, variables, features)[0]

    sharded = jax.shard_map(on_shard, mesh=mesh, in_specs=(WHOLE, ROWS), out_specs=ROWS, check_vma=False)
    return jax.jit(sharded, **options)


def export_train_steps(program: Program, replicas: int, platforms: Sequence[str], length: int = 1) -> Any:
    """`train_steps` on stacks of `length` batches as a `jax.export.Exported`, for devices that need not be here."""
    mesh = AbstractMesh((replicas,), (AXIS,))

    def array(shape: Sequence[int], dtype: Any, spec: PartitionSpec) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(tuple(shape), dtype, sharding=NamedSharding(mesh, spec))

    with int64_allowed():
        variables = {name: array(x.shape, x.dtype, WHOLE) for name, x in _shapes(program.variables).items()}
        batches = {
            name: array((length, replicas * x.shape[0], *x.shape[1:]), x.dtype, STACKED_ROWS)
            for name, x in _shapes(program.features).items()
        }
        bound = array((), jnp.int32, WHOLE)
        return jax.export.export(train_steps(program, mesh), platforms=platforms)(
            variables, batches, bound, bound
        )


def _shapes(specs: Mapping[str, Any]) -> dict[str, jax.core.ShapedArray]:
    return {name: jax.core.ShapedArray(tuple(x.shape), x.dtype.as_numpy_dtype) for name, x in specs.items()}


def _call(program: Program, replicas: int, variables: Arrays, features: Arrays) -> tuple[Arrays, Arrays]:
    captured = [variables[x] if isinstance(x, str) else x for x in program.captured]
    outputs, updated = _shapes(program.outputs), _shapes(program.variables)
    results = iter(
        _lowered_step.bind(
            *(features[name] for name in program.features),
            *captured,
            hlo=program.hlo,
            replicas=replicas,
            results=(*outputs.values(), *updated.values()),
        )
    )
    return {name: next(results) for name in outputs}, {name: next(results) for name in updated}


def _call_module(context: Any, *arguments: Any, hlo: bytes, replicas: int, results: tuple[Any, ...]) -> Any:
    module, _ = read_module(hlo, replicas, partitioned=True)
    types = ir.SymbolTable(module.operation)["main"].type.results
    outer = context.module_context
    name = mlir.merge_mlir_modules(outer.module, "step", module, dst_symtab=outer.symbol_table)
    call = ir.Operation.create(
        "func.call", list(types), list(arguments), {"callee": ir.FlatSymbolRefAttr.get(name)}
    )
    return call.results[: len(results)]  # TensorFlow appends the variables that it wrote.


_lowered_step = Primitive("tensorflow_step")
_lowered_step.multiple_results = True
_lowered_step.def_abstract_eval(lambda *arguments, results, **_: results)
mlir.register_lowering(_lowered_step, _call_module)
