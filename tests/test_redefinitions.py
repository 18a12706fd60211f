"""A stored or compiled result is never reused for a definition that has changed."""

import sys
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from support import ROOT, python, simulated

import jaxsel
from jaxsel.batch import program
from jaxsel.batch.identity import identify
from jaxsel.study.fingerprint import uses

SCENARIO = {"name": "s", "covariates": {"x": {"count": 3}}, "sample": {"size": 40}}
SCENARIO["outcome"] = {"distribution": "normal"}


def defined(source, **names):
    """The `f` that `source` defines, as if in a user's script."""
    exec(source, space := {"__name__": "__main__", "np": np, "jax": jax, **names})
    return space["f"]


def own_module(value):
    module = ModuleType("helpers")
    exec(f"def g(): return {value}\nunused = {id(module)}", vars(module))
    return module


@pytest.mark.parametrize(
    "source",
    [
        "A = [N]\ndef f(): return A",
        "A = np.arange(5000) * (np.arange(5000) != 2500 + N)\ndef f(): return A",
        "A = {'a', 'b', N}\ndef f(): return [A for _ in 'a']",
        "def g(): return N\ndef f(): return g()",
        "def g(k): return g(k - 1) if k else N\nf = lambda: g(2)",
        "@jax.jit\ndef g(): return N\ndef f(): return g()",
        "g = jax.vmap(lambda x: x + N)\ndef f(): return g",
        "import functools\n@functools.cache\ndef g(): return N\ndef f(): return g()",
        "def f(k=N): return k",
        "class A:\n  @property\n  def k(self): return N\nclass B(A): pass\ndef f(): return B().k",
        "import dataclasses\n@dataclasses.dataclass\nclass A:\n  k: int = N\nf = A()",
        "class A:\n  k: int = N\n  def g(self) -> int: return self.k\nf = A()",
        pytest.param(
            "lazy import colorsys\ndef f(): return colorsys.ONE_THIRD + N",
            marks=pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports"),
        ),
        "import pandas\nA = pandas.Series([N])\ndef f(): return A",
        "A = jax.numpy.array([N])\ndef f(): return A",
        "def f(): return helpers.g()",
    ],
)
def test_whatever_a_function_uses_is_seen(source):
    first, again, other = (
        uses(defined(source.replace("N", n), helpers=own_module(n))).digest for n in "112"
    )
    assert None not in (first, other)
    assert first == again != other


@pytest.mark.parametrize(
    "source",
    [
        "def f(): return open('terms.txt').read()",
        "def g(): return np.loadtxt('terms.txt')\ndef f(): return g()",
        "import os\ndef f(): return os.environ['K']",
        "import threading\nA = threading.Lock()\ndef f(): return A",
        "def f():\n  import support",
    ],
)
def test_what_cannot_be_followed_has_no_digest(source):
    assert uses(defined(source)).digest is None


def test_a_digest_is_the_same_in_every_process():
    script = """if True:
        import numpy as np
        from jaxsel.study.fingerprint import fingerprint, uses
        from scipy.stats import norm
        A, B, C, NAMES = 1, 2, 3, {"a", "b", "c", "d"}
        def f(x):
            from scipy import stats
            return np.sum(A + B + C) + norm.cdf(x) + (x in NAMES) + (x in {"e", "f", "g"})
        print(uses(f).digest, fingerprint(f))
    """
    first, second = (python("-c", script, cwd=ROOT).stdout for _ in range(2))
    assert first == second
    assert first.startswith(sys.implementation.cache_tag)


def test_a_table_of_probabilities_is_seen():
    found = [uses(scipy.stats.rv_discrete(values=([0, 1], [p, 1 - p]))()) for p in (0.2, 0.2, 0.3)]
    assert found[0] == found[1] != found[2]
    assert uses(scipy.stats.gamma(2)) is None


def selected(function, out, replicates=4):
    methods = ["full", jaxsel.PythonSelector(function)]
    study = jaxsel.Study(name="own", scenarios=[SCENARIO], methods=methods)
    rows = jaxsel.run(study, replicates, out=out).replicates(0).query("method == 'custom'")
    return rows.filter(like="selected.").mean().tolist()


def test_a_selector_whose_list_has_changed_is_refused(tmp_path):
    keep, calls = [0], []

    def pick(rng, data):
        calls.append(None)  # a change that the run itself makes is no redefinition
        return np.isin(range(3), keep)

    assert selected(pick, tmp_path) == [1, 0, 0]
    compiled = program._cached.cache_info().misses
    assert selected(pick, tmp_path, 6) == [1, 0, 0]
    assert (len(calls), program._cached.cache_info().misses) == (6, compiled)
    keep.append(2)
    with pytest.raises(jaxsel.StudyError, match="what it uses"):
        selected(pick, tmp_path)


def test_a_selector_that_reads_a_file_is_computed_again(tmp_path):
    path = tmp_path / "keep.txt"

    def pick(rng, data):
        return np.arange(3) == int(path.read_text())

    for kept in (0, 2):
        path.write_text(str(kept))
        assert selected(pick, tmp_path / "run") == list(np.arange(3) == kept)
    assert len(pd.read_parquet(tmp_path / "run" / "chunks")) == 2 * 4


def test_only_what_version_1_saw_is_trusted_in_its_folders():
    assert uses(defined("K = 2\ndef f(data): return np.sum(data) > K")).shallow
    assert not uses(defined("K = [2]\ndef f(data): return K")).shallow
    assert not uses(defined("def g(): return 2\ndef f(data): return g()")).shallow


def test_a_jax_selector_is_compiled_again_when_what_it_uses_changes():
    keep, arrays = [0], simulated("linear", seed=0)
    method = jaxsel.JaxSelector(lambda key, data: jnp.arange(5) == keep[0])
    for keep[0] in (0, 3):
        assert jaxsel.select_batch(**arrays, method=method).selected[0].argmax() == keep[0]
    assert not identify(method).ours
    assert identify(jaxsel.ABE()).ours


@pytest.mark.slow
def test_compare_with_another_family_is_refused(tmp_path):
    arrays = simulated("logistic", seed=0)
    frame = pd.DataFrame(arrays["X"][0]).add_prefix("x").assign(y=arrays["y"][0] * 1)
    options = {"outcome": "y", "methods": [jaxsel.Full()], "replicates": 3, "out": tmp_path}
    jaxsel.compare(frame, family="linear", **options)
    with pytest.raises(jaxsel.StudyError, match="another definition"):
        jaxsel.compare(frame, family="logistic", **options)


def test_a_replicate_is_not_drawn_from_a_changed_file(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    frame.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.toml").write_text(
        'methods = ["full"]\n[[scenarios]]\nname = "s"\ndata = { file = "data.csv" }'
    )
    jaxsel.run(tmp_path / "study.toml", 2, out=tmp_path / "run")
    assert np.isin(
        jaxsel.Study.load(tmp_path / "run").replicate(0, 1)["a"].round(9), frame.round(9)
    ).all()
    (frame + 1).to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(jaxsel.StudyError, match="data file has changed"):
        jaxsel.Study.load(tmp_path / "run")
