"""Compile a loop of many small operations as one CPU kernel.

JAX 0.10 starts each operation apart, which is half the time of a small fit. Its compiler can join
a loop's operations, but does so only for tiny arrays unless the call is marked. Later versions
need no mark.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import lax
from jax.core import Tracer, eval_jaxpr
from jax.experimental.scheduling_groups import xla_metadata_call
from jax.extend.core import jaxprs_in_params

T = TypeVar("T")

#: True while tracing a program that will be compiled, in full, for one CPU core. Code that suits
#: only those compiler options asks for it, so it never reaches an accelerator or a caller's `jit`.
for_one_core = jax.make_user_context(False)

# What the compiler can join. Sorts, LAPACK and matrix products need its runtime.
_JOINABLE = """
abs add add_any and argmax argmin bitcast_convert_type broadcast_in_dim ceil clamp concatenate cond
convert_element_type copy cos cummax cummin cumsum custom_jvp_call div dynamic_slice
dynamic_update_slice eq erf erf_inv erfc exp expm1 floor gather ge gt integer_pow iota is_finite jit
le le_to lgamma log log1p logistic lt lt_to max min mul ne neg not optimization_barrier or pad
platform_index pow random_bits random_fold_in random_split random_unwrap random_wrap reduce
reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum rem remat2 reshape rev round rsqrt
scan scatter scatter-add select_n shift_left shift_right_arithmetic shift_right_logical sign sin
slice split sqrt square squeeze stack stop_gradient sub tile transpose unstack while
xla_metadata_call xor
""".split()  # noqa: SIM905


def joined(loop: Callable[[], T]) -> T:
    """``loop()``, as one kernel if that is allowed and possible."""
    if not for_one_core.value or jax.__version_info__ >= (0, 11):
        return loop()
    traced, shapes = jax.make_jaxpr(loop, return_shape=True)()
    given = {j: value for j, value in enumerate(traced.consts) if isinstance(value, Tracer)}

    def run(given: dict[int, Any]) -> tuple[list, dict[int, Any]]:
        inputs = [given.get(j, value) for j, value in enumerate(traced.consts)]
        return eval_jaxpr(traced.jaxpr, inputs), given

    if _joinable(traced.jaxpr):
        # The compiler aborts the process if the call has an unused input. So each is an output
        # too, and the barriers keep it from being dropped or replaced by a constant.
        marked = xla_metadata_call(run, xla_cpu_small_call="true", inlineable="false")
        outputs, _ = lax.optimization_barrier(marked(lax.optimization_barrier(given)))
    else:
        outputs, _ = run(given)
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


def _joinable(jaxpr: Any) -> bool:
    def allowed(step: Any) -> bool:
        if step.primitive.name != "dot_general":
            inner = jaxprs_in_params(step.params)
            return step.primitive.name in _JOINABLE and all(map(_joinable, inner))
        left, right = (value.aval for value in step.invars)
        return min(left.ndim, right.ndim) == 1 and left.dtype == right.dtype == float

    return all(map(allowed, jaxpr.eqns))
