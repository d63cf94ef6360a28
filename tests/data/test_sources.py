import os
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

import switchfit as sf
from switchfit.data import cache, dask_arrays
from switchfit.data.formats import parquet
from switchfit.data.trajectories import as_trajectories

N = 20_000
X = np.random.default_rng(0).normal(size=(N, 3))
T = np.arange(N) * 0.5
TABLE = pa.table({"t": T, "x1": X[:, 0], "x2": X[:, 1], "x3": X[:, 2]})
SPANS = [(start, min(start + 1510, N)) for start in range(0, N, 1500)]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_ROWS", 700)


def saved(folder, array, name="x.npy"):
    np.save(folder / name, array)
    return folder / name


def in_parquet(folder, rows_a_group):
    pq.write_table(TABLE, folder / "x.parquet", row_group_size=rows_a_group)
    return folder / "x.parquet"


def in_parts(folder):
    for k in range(12):
        pq.write_table(TABLE[k * 1700 : (k + 1) * 1700], folder / f"part.{k}.parquet")
    (folder / "_SUCCESS").touch()
    return folder


def mapped_view(folder):
    padded = np.pad(X[::-1], ((5, 0), (1, 1)))
    return np.load(saved(folder, padded), mmap_mode="r")[5:, 1:4][::-1]


SOURCES = {
    "npy": lambda folder: (saved(folder, X), saved(folder, T, "t.npy")),
    "npy by column": lambda folder: (saved(folder, np.asfortranarray(X)), 0.5),
    "npy of records": lambda folder: (saved(folder, TABLE.to_pandas().to_records(index=False)),),
    "view of a map": lambda folder: (mapped_view(folder), 0.5),
    "small row groups": lambda folder: (in_parquet(folder, 450),),
    "one row group": lambda folder: (in_parquet(folder, N),),
    "data set": lambda folder: (in_parts(folder),),
    "dask": lambda folder: (da.from_array(X, (900, 2)), da.from_array(T, 1100)),
}


@pytest.mark.parametrize("source", SOURCES)
def test_threads_and_pieces_read_the_right_rows(tmp_path, source):
    data = as_trajectories(*SOURCES[source](tmp_path))
    (run,) = data.runs
    assert (run.n_samples, data.states, data.single) == (N, ("x1", "x2", "x3"), True)
    spans = [(15_000, 15_050), (30, 90), (N, N), *SPANS]
    sent = [pickle.dumps(run.piece(*span)) for span in spans]
    assert max(map(len, sent)) < (X.nbytes / 4 if source == "dask" else 4000)
    with ThreadPoolExecutor(4) as pool:
        direct = list(pool.map(lambda span: run.read(*span), spans))
        remote = list(pool.map(lambda piece, span: pickle.loads(piece).read(*span), sent, spans))
    for (start, stop), chunk in zip(spans * 2, direct + remote, strict=True):
        assert_array_equal(chunk.x, X[start:stop])
        assert run.step == 0.5 or np.array_equal(chunk.t, T[start:stop])


def test_a_private_map_sends_its_own_values(tmp_path):
    private = np.load(saved(tmp_path, X), mmap_mode="c")
    private[3] = 7
    piece = pickle.loads(pickle.dumps(as_trajectories(private, 1).runs[0].piece(0, 9)))
    assert_array_equal(piece.read(3, 4).x, [[7, 7, 7]])


@pytest.mark.parametrize("remote", [False, True])
def test_a_pass_decodes_a_large_row_group_once_within_the_budget(tmp_path, monkeypatch, remote):
    monkeypatch.setattr(cache, "BUDGET", 100_000)
    run = sf.read(in_parquet(tmp_path, N), step=1, states="x1").runs[0]
    opened, batches = [], parquet._Group._batches
    monkeypatch.setattr(parquet._Group, "_batches", lambda self: opened.append(1) or batches(self))
    before = pa.total_allocated_bytes()
    for span in SPANS:
        (pickle.loads(pickle.dumps(run.piece(*span))) if remote else run).read(*span)
    assert len(opened) <= 1
    assert pa.total_allocated_bytes() - before < 0.8 * X[:, 0].nbytes


def test_a_dask_block_is_computed_once_unless_it_is_huge(monkeypatch):
    calls = []
    array = da.from_array(X, (5000, 3)).map_blocks(lambda b: calls.append(1) or b, meta=X[:0])
    run = as_trajectories(array, 1).runs[0]
    for span in SPANS:
        run.read(*span)
    assert len(calls) == 4
    monkeypatch.setattr(dask_arrays, "BUDGET", 10)
    for source in (run, run.piece(4000, 7000)):
        assert_array_equal(source.read(4500, 6000).x, X[4500:6000])


def test_workers_read_pieces_of_arrays_that_the_cluster_holds():
    from distributed import Client

    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with Client(processes=False, protocol="tcp://", host="127.0.0.1", **options) as client:
        run = as_trajectories(da.from_array(X, (5000, 3)).persist(), 1).runs[0]
        assert_array_equal(run.read(10, 20).x, X[10:20])
        future = client.submit(type(run).read, run.piece(4000, 6000), 4000, 6000)
        assert_array_equal(future.result(20).x, X[4000:6000])


@pytest.mark.skipif(sys.platform != "linux", reason="counts descriptors in /proc")
def test_many_files_hold_neither_descriptors_nor_memory(tmp_path):
    paths = [saved(tmp_path, X[:5000], f"{k}.npy") for k in range(40)]
    before = len(os.listdir("/proc/self/fd"))
    tracemalloc.start()
    data = as_trajectories(paths, 1)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert sum(len(run.read(0, 5000).x) for run in data.runs) == 200_000
    assert len(os.listdir("/proc/self/fd")) <= before
    assert held < 40 * X[:5000].nbytes / 4


def test_parquet_types_nulls_and_index(tmp_path):
    index = pd.date_range("2024-03-31 01:59:59", periods=3, freq="s", tz="Europe/Paris")
    columns = {"n [kg]": pd.array([1, None, 3], "Int32"), "on": [True, False, True], "note": "ok"}
    pd.DataFrame(columns, index).to_parquet(tmp_path / "a.parquet")
    data = sf.read(tmp_path / "a.parquet")
    chunk = data.runs[0].read(0, 3)
    assert data.states == ("n", "on")
    assert_array_equal(np.column_stack([chunk.t, chunk.x]), [[0, 1, 1], [1, np.nan, 0], [2, 3, 1]])


def test_parquet_runs_by_column_partition_or_file(tmp_path):
    table = TABLE.append_column("lot", pa.array(np.repeat(["a", "b"], N // 2)))
    pq.write_table(table, tmp_path / "all.parquet")
    pq.write_to_dataset(table, tmp_path / "set", ["lot"], use_threads=False)
    (tmp_path / "logs").mkdir()
    pq.write_table(TABLE[: N // 2], tmp_path / "logs" / "monday.parquet")
    pq.write_table(TABLE[N // 2 :], tmp_path / "logs" / "tuesday.parquet")
    for name, run in (("all.parquet", "lot"), ("set", "lot"), ("logs", None)):
        _, second = sf.read(tmp_path / name, run=run).runs
        assert_array_equal(second.read(0, N).x, X[N // 2 :])


def write_variables(path, variables):
    np.savez(path, **variables) if path.suffix == ".npz" else savemat(path, variables)
    return path


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize(
    "variables",
    [
        {"t": T[:50], "x": X[:50, :2], "u": X[:50, 2], "gain": 3.0, "who": "me"},
        {"t": T[None, :50], "x": X[:50, :2].T, "u": X[None, :50, 2], "x0": X[0, :2]},
        {"dt": 0.5, "x": np.stack([X[:50, :2]] * 2), "u": np.stack([X[:50, 2:]] * 2)},
    ],
)
def test_variables_become_columns(tmp_path, suffix, variables):
    path = write_variables(tmp_path / f"a{suffix}", variables)
    for data in (sf.read(path), sf.read(path, states="x", inputs="u")):
        assert (data.states, data.inputs) == (("x1", "x2"), ("u",))
        assert len(data.runs) == (2 if "dt" in variables else 1)
        chunk = data.runs[-1].read(0, 50)
        assert_array_equal(np.column_stack(chunk[:2]), X[:50])
        assert data.runs[0].step == 0.5 or np.array_equal(chunk.t, T[:50])


def test_structs_and_cells_of_runs(tmp_path):
    struct = write_variables(tmp_path / "a.mat", {"log": {"time": T[:9], "level": X[:9, 0]}})
    assert sf.read(struct).states == ("log.level",)
    cells = write_variables(tmp_path / "b.mat", {"x": np.array([X[:9], X[:20]], object)})
    assert [run.n_samples for run in sf.read(cells, step=1).runs] == [9, 20]


def test_arrays_of_several_lengths_are_not_dropped_silently(tmp_path):
    path = write_variables(tmp_path / "a.npz", {"first": X[:30], "second": X[:40]})
    with pytest.raises(sf.InputError, match="several lengths"):
        sf.read(path, step=1)
    assert sf.read(path, step=1, states="first").n_samples == 30


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".parquet", ".xlsx", ".csv.gz"])
@pytest.mark.parametrize("content", [b"", b"t,x\n0,1\n" * 40])
def test_a_file_of_another_format_is_named(tmp_path, suffix, content):
    (tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(sf.InputError, match=f"a{suffix}"):
        sf.read(tmp_path / f"a{suffix}", step=1)


def test_pickles_are_not_loaded(tmp_path):
    objects = np.array([1.0, None, 2.0])
    for path in (saved(tmp_path, objects), write_variables(tmp_path / "a.npz", {"x": objects})):
        with pytest.raises(sf.InputError, match="cannot be read"):
            sf.read(path, step=1)


def test_missing_files_and_mixed_folders(tmp_path):
    with pytest.raises(sf.InputError, match="does not exist"):
        sf.read(tmp_path / "*.csv")
    with pytest.raises(sf.InputError, match="holds no"):
        sf.read(tmp_path)
    saved(tmp_path, X), in_parquet(tmp_path, N)
    with pytest.raises(sf.InputError, match="mixes"):
        sf.read(tmp_path)
