"""Every version check, compiler option and undocumented part of JAX that jaxsel uses.

``JAXSEL_TUNING=0`` turns off all that is here for speed: JAX then compiles as it does by default.
"""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, Literal, TypeVar

import jax
import numpy as np
from jax import lax

T = TypeVar("T")

#: Of the CPU's compiler. "brisk" takes a quarter less time than "full", and slows only the smallest
#: fits, by up to as much. "hasty" takes half the time, and slows a program severalfold.
Effort = Literal["hasty", "brisk", "full"]

_OLDEST = jax.__version_info__ < (0, 11)

#: True while tracing a program that will be compiled, in full, for one CPU core. Code that suits
#: only those compiler options asks for it, so it never reaches an accelerator or a caller's `jit`.
for_one_core = jax.make_user_context(False)

#: True while tracing a program whose replicates are computed side by side, under one `vmap`.
side_by_side = jax.make_user_context(False)

#: Whether one pass over the rows can keep several sums in vector registers, as it cannot from JAX
#: 0.11; and the most columns for which sums of products then beat a matrix product.
SEVERAL_SUMS, SUM_WIDEST = (True, 256) if _OLDEST else (False, 128)

# Without these, XLA leaves half of an AVX-512 register unused, splits every long sum into windows
# that it does not vectorise, and hands short sums to a library that is slow to start.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
if _OLDEST:  # the older code generator, while it lasts, takes half as long
    _CPU_OPTIONS["xla_cpu_use_fusion_emitters"] = False
_ONE_CORE = {"xla_disable_hlo_passes": "tree_reduction_rewriter,cpu-parallel-task-assigner"}
_LEVELS = {"hasty": 0, "brisk": 1}
_rejected: set[str] = set()

# The settings that could change a number, or refuse a correct program. Not every version has all.
_SETTINGS: dict[str, Any] = {
    "jax_accurate_erf_inv": True,
    "jax_accurate_logistic": False,
    "jax_check_static_indices": False,
    "jax_cpu_flush_subnormals": True,
    "jax_debug_infs": False,
    "jax_debug_key_reuse": False,
    "jax_debug_nans": False,
    "jax_default_prng_impl": "threefry2x32",
    "jax_disable_jit": False,
    "jax_enable_x64": True,
    "jax_error_checking_behavior_divide": "ignore",
    "jax_error_checking_behavior_nan": "ignore",
    "jax_error_checking_behavior_oob": "ignore",
    "jax_exec_time_optimization_effort": 0.0,
    "jax_high_dynamic_range_gumbel": False,
    "jax_legacy_random_uniform": True,
    "jax_numpy_dtype_promotion": "standard",
    "jax_numpy_rank_promotion": "allow",
    "jax_optimization_level": "UNKNOWN",
    "jax_random_normal_mode": "low",
    "jax_random_seed_offset": 0,
    "jax_tanh_sech_jvp": False,
    "jax_threefry_partitionable": True,
    "jax_transfer_guard_device_to_device": "allow",
    "jax_transfer_guard_device_to_host": "allow",
    "jax_transfer_guard_host_to_device": "allow",
    "jax_use_hlo_logistic_lowering": None,
    "jax_use_simplified_jaxpr_constants": False,
}

# LAPACK on a stack of matrices, as a user's selector may call it, blocks a thread of XLA's pool
# while it waits for the others. One such call on each core would never end.
_BATCHED_LAPACK = re.compile(r'@lapack_.*num_batch_dims = "[1-9]')


def tuned() -> bool:
    """Whether jaxsel may choose the compiler's options, and arrange code to suit them."""
    return os.environ.get("JAXSEL_TUNING") != "0"


@contextmanager
def own_settings(**others: Any) -> Iterator[None]:
    """In this thread, use float64 and JAX's default arithmetic, whatever the caller has set."""
    with ExitStack() as stack:
        for setting, value in _known_settings(**others):
            if setting.value != value:
                stack.enter_context(setting(value))
        yield


@cache
def _known_settings(**others: Any) -> list[tuple[Any, Any]]:
    known: Any = jax.config._value_holders
    wanted = (_SETTINGS | others).items()
    return [(known[name], value) for name, value in wanted if callable(known.get(name))]


def cpu_options(one_core: bool, effort: Effort) -> dict[str, Any]:
    """The compiler's options for a CPU program."""
    level = {"xla_backend_optimization_level": _LEVELS[effort]} if effort in _LEVELS else {}
    return _CPU_OPTIONS | level | (_ONE_CORE if one_core else {}) if tuned() else {}


def compile_with(lowered: Any, options: dict[str, Any]) -> Any:
    """Compile, without any of `options` that this compiler rejects."""
    usable = {name: value for name, value in options.items() if name not in _rejected}
    try:
        return lowered.compile(usable)
    except jax.errors.JaxRuntimeError as error:
        if not (named := [name for name in usable if re.search(rf"\b{name}\b", str(error))]):
            raise
        logging.getLogger("jaxsel").info("Compiling without an option. %s", error)
        _rejected.update(named)
        return compile_with(lowered, options)


def out_of_memory(error: Exception) -> bool:
    """Whether a device had too little memory to compile or run a program."""
    return "RESOURCE_EXHAUSTED" in str(error) or "out of memory" in str(error).lower()


def lapack_use(lowered: Any) -> tuple[bool, bool]:
    """Whether a program calls LAPACK, and whether two such programs must not run at once."""
    text = lowered.as_text()
    return "@lapack_" in text, bool(_BATCHED_LAPACK.search(text))


def start_lapack() -> None:
    """JAX finds LAPACK's routines when it lowers a call, which a loaded program has skipped."""
    jax.jit(lax.linalg.cholesky).lower(np.eye(2, dtype=np.float32))


def machine(devices: Sequence[Any]) -> str:
    """All that machine code depends on, besides its program and options."""
    import jaxlib

    first = devices[0]
    about = [jax.__version__, jaxlib.__version__, first.client.platform_version, first.device_kind]
    if first.platform == "cpu":  # machines that share a home folder may differ in instructions
        about.append(jaxlib.xla_client.get_topology_for_devices(list(devices)).fingerprint())
        about.append(np.show_config("dicts").get("SIMD Extensions"))
    settings = sorted(jax.config.values.items())
    return repr([about, [d.id for d in devices], os.environ.get("XLA_FLAGS"), settings])


# What the compiler can join. Sorts, LAPACK and matrix products need its runtime.
_JOINABLE = """
abs add add_any and argmax argmin bitcast_convert_type broadcast_in_dim ceil clamp concatenate cond
convert_element_type copy cos cummax cummin cumsum custom_jvp_call
custom_vmap_call div dynamic_slice
dynamic_update_slice eq erf erf_inv erfc exp expm1 floor gather ge gt integer_pow iota is_finite jit
le le_to lgamma log log1p logistic lt lt_to max min mul ne neg not optimization_barrier or pad
platform_index pow random_bits random_fold_in random_split random_unwrap random_wrap reduce
reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum rem remat2 reshape rev round rsqrt
scan scatter scatter-add select_n shift_left shift_right_arithmetic shift_right_logical sign sin
slice split sqrt square squeeze stack stop_gradient sub tile transpose unstack while
xla_metadata_call xor
""".split()  # noqa: SIM905


def joined(loop: Callable[[], T]) -> T:
    """``loop()``, as one CPU kernel if that is allowed and possible.

    JAX 0.10 starts each operation apart, which is half the time of a small fit. Its compiler can
    join a loop's operations, but does so only for tiny arrays unless the call is marked. Later
    versions need no mark.
    """
    if not (for_one_core.value and _OLDEST):
        return loop()
    from jax.experimental.scheduling_groups import xla_metadata_call

    work, given, jaxpr = opened(loop)
    if not _joinable(jaxpr):
        return work(given)
    # The compiler aborts the process if the call has an unused input. So each is an output too,
    # and the barriers keep it from being dropped or replaced by a constant.
    marked = xla_metadata_call(
        lambda given: (work(given), given), xla_cpu_small_call="true", inlineable="false"
    )
    return lax.optimization_barrier(marked(lax.optimization_barrier(given)))[0]


def opened(function: Callable[..., T], *like: Any) -> tuple[Callable[..., T], dict[int, Any], Any]:
    """`function` with a first argument for the traced values that it uses; those; and its jaxpr."""
    from jax.core import Tracer, eval_jaxpr

    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*like)
    fixed = {j: value for j, value in enumerate(traced.consts) if not isinstance(value, Tracer)}
    given = {j: value for j, value in enumerate(traced.consts) if j not in fixed}
    jaxpr, structure = traced.jaxpr, jax.tree.structure(shapes)

    def work(given: dict[int, Any], *arguments: Any) -> T:
        inputs = [value for _, value in sorted((fixed | given).items())]
        return jax.tree.unflatten(structure, eval_jaxpr(jaxpr, inputs, *jax.tree.leaves(arguments)))

    return work, given, jaxpr


def _joinable(jaxpr: Any) -> bool:
    from jax.extend.core import jaxprs_in_params

    def allowed(step: Any) -> bool:
        if step.primitive.name != "dot_general":
            inner = jaxprs_in_params(step.params)
            return step.primitive.name in _JOINABLE and all(map(_joinable, inner))
        left, right = (value.aval for value in step.invars)
        return min(left.ndim, right.ndim) == 1 and left.dtype == right.dtype == float

    return all(map(allowed, jaxpr.eqns))
