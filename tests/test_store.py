"""The result store, and that the tables depend on the seed alone."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import filelock
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import REFERENCE, command

import jaxsel
from jaxsel.study.chunks import Chunks
from jaxsel.study.cluster import Cluster, Order
from jaxsel.study.compute import Engine

pytestmark = pytest.mark.optimised

STORED = REFERENCE / "store-format-1"
STUDY = REFERENCE / "store-format-1.toml"
REPLICATES = 600


@pytest.fixture(scope="module")
def expected():
    return jaxsel.run(STUDY, REPLICATES)


@pytest.fixture
def computed(monkeypatch):
    """Records each method and replicate that is computed."""
    seen, records = [], Engine.records

    def spy(self, variants, replicates, stop=None):
        seen.extend((variant.name, r) for variant in variants for r in replicates)
        return records(self, variants, replicates, stop)

    monkeypatch.setattr(Engine, "records", spy)
    return seen


def assert_same(result, expected):
    for name, table in expected.tables.items():
        assert_frame_equal(result[name], table, check_exact=True)


def chunk_files(folder):
    return sorted(folder.glob("chunks/*/*.parquet"))


@pytest.mark.parametrize("folder", [STORED, REFERENCE / "store-format-2"], ids=["1", "2"])
def test_every_format_opens_whole(folder):
    result = jaxsel.load(folder)
    for name, table in result.tables.items():
        stored = pd.read_csv(folder / f"{name}.csv", dtype={"setting": str, "other_setting": str})
        if name != "scenarios" and len(table) + len(stored):
            assert_frame_equal(table, stored, check_dtype=False)
    by_hand = pd.read_parquet(folder / "chunks").sort_values(["method", "replicate"])
    ours = result.replicates(0).sort_values(["method", "replicate"])
    assert list(ours["status"]) == list(by_hand["status"])
    assert list(ours["coef.x1"].fillna(9)) == list(by_hand["coef"].str[1].fillna(9))


def test_format_1_can_be_extended(tmp_path, computed):
    jaxsel.run(STUDY, 25, out=shutil.copytree(STORED, tmp_path / "run"))
    assert {replicate for _, replicate in computed} == set(range(20, 25))


@pytest.mark.parametrize("family", ["logistic", "cox"])
@pytest.mark.slow
def test_a_comparison_in_format_1_can_be_extended(tmp_path, family):
    folder = shutil.copytree(REFERENCE / "compare-format-1" / family, tmp_path / "run")
    before = jaxsel.load(folder).replicates(0).filter(like="coef.")
    roles = {"time": "years"} if family == "cox" else {"exclude": ["years"]}
    options = {"outcome": "stroke", "family": family, "methods": [jaxsel.Full()], **roles}
    result = jaxsel.compare(jaxsel.example_path(), replicates=12, out=folder, **options)
    after = result.replicates(0).filter(like="coef.")
    assert len(after) == 12
    assert_frame_equal(after[:10], before, rtol=1e-5)


def test_a_manifest_may_record_less_than_this_version_does(tmp_path):
    jaxsel.run(STUDY, 2, out=tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    del manifest["stored"]["small"]["resolved"]["forced"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert len(jaxsel.run(STUDY, 3, out=tmp_path).replicates(0)) == 2 * 3


@pytest.mark.slow
def test_chunk_sizes_and_threads(expected):
    assert_same(jaxsel.run(STUDY, REPLICATES, chunk_size=48, workers=3), expected)


def test_only_what_is_new_is_computed(tmp_path, expected, computed):
    spec = jaxsel.Study.load(STUDY).spec
    jaxsel.run(jaxsel.Study(**spec | {"methods": spec["methods"][:1]}), 250, out=tmp_path)
    assert_same(jaxsel.run(STUDY, REPLICATES, out=tmp_path), expected)
    assert_same(jaxsel.load(tmp_path), expected)
    assert len(computed) == len(set(computed)) == 2 * REPLICATES


@pytest.mark.parametrize("damage", [lambda b: b[:-20], lambda b: b[:200] + b"?" + b[201:]])
def test_a_damaged_chunk_is_computed_again(tmp_path, expected, computed, damage):
    jaxsel.run(STUDY, REPLICATES, out=tmp_path)
    path = chunk_files(tmp_path)[0]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(jaxsel.StudyError, match="damaged"):
        jaxsel.load(tmp_path)
    computed.clear()
    assert_same(jaxsel.run(STUDY, REPLICATES, out=tmp_path), expected)
    assert len(computed) == 2 * int(path.name.split("-")[1])


def test_a_full_disk_loses_no_finished_chunk(tmp_path, expected, computed, monkeypatch):
    def fill(descriptor):
        if chunk_files(tmp_path):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill)
        with pytest.raises(OSError, match="No space left"):
            jaxsel.run(STUDY, REPLICATES, out=tmp_path, workers=1)
    (kept,) = tmp_path.glob("chunks/*/*")
    computed.clear()
    assert_same(jaxsel.run(STUDY, REPLICATES, out=tmp_path), expected)
    assert len(computed) == 2 * (REPLICATES - int(kept.name.split("-")[1]))


@pytest.mark.parametrize("change", ["seed", "name", "scenario", "busy"])
def test_another_run_is_refused_and_changes_nothing(tmp_path, change):
    folder, spec = shutil.copytree(STORED, tmp_path / "run"), jaxsel.Study.load(STUDY).spec

    def contents():
        return {p: p.read_bytes() for p in folder.rglob("[!.]*") if p.is_file()}

    if change == "busy":
        with filelock.FileLock(folder / ".lock"):
            done = command("run", STUDY, "--out", folder, check=False)
        assert (done.returncode, done.stderr[:18]) == (1, "Error: Another run")
        return
    before = contents()
    spec |= {
        "seed": {"seed": 99},
        "name": {"name": "other"},
        "scenario": {"scenarios": [spec["scenarios"][0] | {"effects": {"x1": 9.0}}]},
    }[change]
    with pytest.raises(jaxsel.StudyError, match="not changed"):
        jaxsel.run(jaxsel.Study(**spec), out=folder)
    assert contents() == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_run_resumes_after_ctrl_c_and_kill(tmp_path, expected):
    # A shell's background job inherits a SIGINT that is ignored.
    script = "import signal as s, jaxsel.cli as c; s.signal(2, s.default_int_handler); c.main()"
    line = [sys.executable, "-c", script, "run", STUDY, "--out", tmp_path, "--chunk-size", "48"]
    for stop in (signal.SIGINT, signal.SIGKILL):
        before = chunk_files(tmp_path)
        process = subprocess.Popen([*line, "--replicates", "500000"], stderr=subprocess.PIPE)
        while len(chunk_files(tmp_path)) <= len(before) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode != 0
        assert set(chunk_files(tmp_path)) > set(before)
    assert_same(jaxsel.run(STUDY, REPLICATES, out=tmp_path), expected)


def test_a_top_up_that_is_cut_short_leaves_the_finished_result(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED, tmp_path / "run")
    before, write = jaxsel.load(folder), Chunks.write

    def write_and_look(*arguments):
        write(*arguments)
        assert_same(jaxsel.load(folder), before)  # as a kill would leave it
        raise KeyboardInterrupt

    monkeypatch.setattr(Chunks, "write", write_and_look)
    with pytest.raises(KeyboardInterrupt):
        jaxsel.run(STUDY, 5000, out=folder, workers=1)
    assert_same(jaxsel.load(folder), before)


@pytest.mark.parametrize(
    "change",
    [{"stored": []}, {"stored": {}}, {"stored": {"small": 1}}, {"scenarios": []}, {"versions": 3}],
    ids=str,
)
def test_a_damaged_manifest_is_named(tmp_path, change):
    path = shutil.copytree(STORED, tmp_path / "run") / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(jaxsel.StudyError, match="manifest"):
        jaxsel.run(STUDY, out=path.parent)


def test_two_files_of_one_name_keep_their_own_tables(tmp_path):
    first, second, out = (
        tmp_path / "a" / "study.toml",
        tmp_path / "b" / "study.toml",
        tmp_path / "o",
    )
    for path, methods in [(first, '{ method = "abe" }, '), (second, "")]:
        path.parent.mkdir()
        path.write_text(STUDY.read_text().replace('{ method = "abe" }, ', methods))
    jaxsel.run(first, out=out)
    with pytest.raises(jaxsel.StudyError, match="another file"):
        jaxsel.run(second, out=out)
    first.unlink()  # it was moved, then edited
    assert set(jaxsel.run(second, out=out).selection["method"]) == {"full"}


@pytest.mark.slow
def test_scenarios_of_different_widths_are_one_parquet_table(tmp_path):
    scenarios = [
        {"name": f"p{p}", "covariates": {"x": {"count": p}}, "sample": {"size": 50}} for p in (2, 3)
    ]
    jaxsel.run(jaxsel.Study(name="widths", scenarios=scenarios, methods=["full"]), 2, out=tmp_path)
    assert sorted(pd.read_parquet(tmp_path / "chunks")["selected"].map(len)) == [2, 2, 3, 3]


@pytest.mark.slow
def test_two_devices(tmp_path, expected):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    command("run", STUDY, "--replicates", REPLICATES, "--out", tmp_path, env=environment)
    result = jaxsel.load(tmp_path)
    assert_frame_equal(result.selection, expected.selection, check_exact=True)
    for name, table in expected.tables.items():  # a sharded program may round a last bit otherwise
        assert_frame_equal(result[name], table, rtol=1e-12, atol=1e-14)


@pytest.mark.slow
def test_ten_runs_on_workers_of_eight_threads(expected):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 8, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        for _ in range(10):
            address = cluster.scheduler_address
            assert_same(jaxsel.run(STUDY, REPLICATES, scheduler=address, chunk_size=2), expected)


def test_workers_that_join_late_are_given_tasks(monkeypatch):
    """Each task after the first waits until 160 threads are busy at once."""
    distributed = pytest.importorskip("distributed")
    everyone = threading.Barrier(160, timeout=60)
    options = {"processes": False, "dashboard_address": None, "host": "127.0.0.1"}
    options["protocol"] = "tcp://"

    def compute(scenario, variants, replicates, *_):
        if replicates.start:
            everyone.wait()
        else:
            cluster.scale(2)
            client.wait_for_workers(2)
        return {"start": replicates.start}

    monkeypatch.setattr("jaxsel.study.cluster.compute", compute)
    with (
        distributed.LocalCluster(n_workers=0, threads_per_worker=80, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        orders = (Order(None, ["a"], range(r, r + 1), dict) for r in range(161))
        threading.Timer(0.3, cluster.scale, [1]).start()
        found = Cluster(client, 0, None, None).in_order(orders)
        assert [result["start"] for result in found] == list(range(161))


def test_a_dask_cluster_that_loses_a_worker(tmp_path, expected, monkeypatch):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        with distributed.Client(cluster) as client:
            victims = list(client.run(os.getpid).values())[:1]
        write = Chunks.write

        def write_and_kill(*arguments):
            while victims:
                os.kill(victims.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))
            write(*arguments)

        monkeypatch.setattr(Chunks, "write", write_and_kill)
        address = cluster.scheduler_address
        result = jaxsel.run(STUDY, REPLICATES, out=tmp_path, scheduler=address, chunk_size=48)
    assert not victims
    assert_same(result, expected)
    assert len(pd.read_parquet(tmp_path / "chunks")) == 2 * REPLICATES
