"""Compiled programs: their cache, their memory, and the compiler's settings."""

import gc
import os
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import REFERENCE, python, simulated
from typer.testing import CliRunner

import jaxsel
from jaxsel import backend
from jaxsel.analysis import agreement
from jaxsel.batch import cache, program
from jaxsel.batch.executor import map_replicates
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.program import Program
from jaxsel.cli import app

ARRAYS = simulated("linear", seed=0, rows=31, effects=(1.0, 0.0))
SLOPES = np.linalg.lstsq(np.c_[ARRAYS["X"][0], np.ones(31)], ARRAYS["y"][0])[0][:2]


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Fits as a new process would, with a cache of its own, and counts what is compiled."""
    monkeypatch.setenv("JAXSEL_CACHE_DIR", str(tmp_path))
    seen, compile_with = [], backend.compile_with
    monkeypatch.setattr(backend, "compile_with", lambda *a: seen.append(a[1]) or compile_with(*a))

    def fit():
        seen.clear()
        program._cached.cache_clear()
        assert_allclose(jaxsel.fit_batch(**ARRAYS, names=["secret", "b"]).coef[0], SLOPES)
        return list(seen)

    return fit


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-99], lambda b: b[:-999] + b"?" + b[-998:]]
)
def test_a_damaged_entry_is_replaced(compilations, tmp_path, damage):
    assert len(compilations()) == 1
    (entry,) = tmp_path.glob("programs/*")
    assert b"secret" not in entry.read_bytes()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [len(compilations()), len(compilations())] == [1, 0]
    assert jax.config.jax_compilation_cache_dir is None


def test_the_cache_can_be_turned_off(compilations, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_on", True)
    jaxsel.keep_programs(False)
    assert compilations()
    assert not list(tmp_path.iterdir())


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXSEL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    first, second, third = map(cache.entry, "abc")
    for age, path in enumerate([first, second]):
        cache.write(path, bytes(1000))
        os.utime(path, (age, age))
    cache.read(first)
    cache.write(third, bytes(1000))
    assert set(tmp_path.glob("programs/*")) == {first, third}


def test_a_loaded_program_can_call_lapack(tmp_path):
    script = """if True:
        import jax.numpy as jnp, numpy as np
        from jaxsel.batch import executor, hardware
        found = executor.map_replicates(
            jnp.linalg.solve, 2 * np.eye(9), lambda _: np.ones((1, 9)), 1, hardware.Hardware.find()
        )
        print(found.sum())
    """
    environment = os.environ | {"JAXSEL_CACHE_DIR": str(tmp_path)}
    for _ in ("compiled", "loaded"):
        assert python("-c", script, env=environment).stdout.strip() == "4.5"
        assert list(tmp_path.glob("programs/*"))


@pytest.mark.slow
def test_no_setting_of_jax_changes_a_result(tmp_path):
    study = REFERENCE / "store-format-1.toml"
    settings = {
        "THREEFRY_PARTITIONABLE": "0",
        "DEFAULT_PRNG_IMPL": "rbg",
        "NUMPY_DTYPE_PROMOTION": "strict",
        "NUMPY_RANK_PROMOTION": "raise",
        "DEFAULT_MATMUL_PRECISION": "bfloat16",
        "DEBUG_NANS": "1",
        "DISABLE_JIT": "1",
        "TRANSFER_GUARD": "disallow",
        "RANDOM_NORMAL_MODE": "high",
        "LEGACY_RANDOM_UNIFORM": "0",
    }
    environment = os.environ | {f"JAX_{name}": value for name, value in settings.items()}
    environment["JAXSEL_CACHE_DIR"] = str(tmp_path)
    python("-m", "jaxsel", "run", study, "--out", tmp_path / "run", env=environment)
    found, stored = (
        jaxsel.load(f).replicates(0) for f in (tmp_path / "run", study.with_suffix(""))
    )
    assert_allclose(found.filter(like="coef."), stored.filter(like="coef."), atol=1e-7)


def test_a_long_session_lets_go_of_its_oldest_machine_code(monkeypatch):
    monkeypatch.setattr(program, "_MOST_IN_MEMORY", 2)
    monkeypatch.setattr(program, "_in_memory", weakref.WeakKeyDictionary())
    rows, hardware = np.arange(3.0), Hardware.find()
    programs = [Program.of(lambda _, x, k=k: k * x, (), rows[0], hardware, 3) for k in (2, 3, 4)]
    code = [weakref.ref(programs[j].compile()) for j in (0, 1, 0, 2)]
    gc.collect()
    assert [ref() is None for ref in code] == [False, True, False, False]
    assert_array_equal(programs[1]((), rows), [0, 3, 6])


def test_tuning_can_be_turned_off(compilations, monkeypatch):
    monkeypatch.setenv("JAXSEL_TUNING", "0")
    assert compilations() == [{}]


def test_an_option_that_the_compiler_rejects_is_left_out(compilations, monkeypatch):
    monkeypatch.setattr(backend, "_rejected", set())
    monkeypatch.setitem(backend._CPU_OPTIONS, "xla_cpu_from_the_future", True)
    monkeypatch.setitem(backend._CPU_OPTIONS, "xla_cpu_experimental_ynn_fusion_type", "GONE")
    assert compilations()
    assert len(backend._rejected) == 2


def hungry(size, number):
    """Needs 8 bytes for each of `size`, and no input or output shows it."""
    return jnp.sort(size * number)[::-1][1]


@pytest.fixture
def card(monkeypatch):
    """A CPU that is used as a card of 16 MB is."""
    monkeypatch.setattr(Hardware, "in_turn", False)
    monkeypatch.setattr(Hardware, "memory", lambda self: 16 * 10**6)
    program._cached.cache_clear()
    return Hardware.find("cpu", workers=1)


def test_a_chunk_fits_its_share_of_the_card(card):
    size, chunks = np.arange(10_000.0), []
    for threads in (1, 4):
        hardware = Hardware(card.devices, threads)
        compiled = Program.of(hungry, size, np.float64(0), hardware, 1024)
        assert 2e6 / threads < compiled.memory() <= 8e6 / threads
        assert_array_equal(compiled(size, np.arange(150.0))[:150], 9998 * np.arange(150))
        chunks.append(compiled.chunk)
    assert 100 >= chunks[0] >= 3 * chunks[1]


def test_an_allocator_may_have_no_statistics():
    assert Hardware.find("cpu").memory() > 10**9


@pytest.mark.parametrize("most", [5, 0])
def test_a_chunk_that_runs_out_of_memory_is_halved(card, monkeypatch, most):
    call = jax.stages.Compiled.__call__

    def limited(self, count, size, numbers):
        if len(numbers) > most:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory.")
        return call(self, count, size, numbers)

    monkeypatch.setattr(jax.stages.Compiled, "__call__", limited)
    arguments = hungry, np.arange(4.0), lambda piece: np.array(piece, float), 30, card
    if most:
        assert_array_equal(map_replicates(*arguments), 2 * np.arange(30))
    else:
        with pytest.raises(MemoryError, match="for one replicate"):
            map_replicates(*arguments)


@pytest.mark.slow
def test_check_device_passes_only_where_results_agree(monkeypatch):
    line = ["check-device", "--device", "cpu", "--replicates", "2"]
    done = CliRunner().invoke(app, line)
    assert (done.exit_code, done.output.count("True")) == (0, len(done.output.splitlines()) - 1)
    calls, select = [], agreement.select_batch

    def faulty(X, **options):
        calls.append(None)  # each device computes twice
        return select(X * (1.001 if len(calls) % 4 == 0 else 1), **options)

    monkeypatch.setattr(agreement, "select_batch", faulty)
    done = CliRunner().invoke(app, line)
    assert done.exit_code == 1
    assert "False" in done.output.splitlines()[1]


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs a machine with no GPU")
def test_check_device_says_that_there_is_no_gpu():
    assert "finds no gpu" in str(CliRunner().invoke(app, ["check-device"]).exception)
