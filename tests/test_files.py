"""What a file says is heeded, and a value is converted only on the evidence of its own column."""

import gzip
import io
import struct

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import REFERENCE
from test_reading import AGE, CASE, CLEAN, FRAME, assert_clean, load

import jaxsel
from jaxsel.cli.data import DataOptions
from jaxsel.data.dataset import load_dataset


def column(cells, sep=";"):
    """A file with these cells as x."""
    return f"x{sep}case\n" + "".join(f"{cell}{sep}{j % 2}\n" for j, cell in enumerate(cells))


def labelled(tmp_path, frame, **labels):
    path = tmp_path / "data.sav"
    pyreadstat.write_sav(frame, str(path), variable_value_labels=labels)
    return path


@pytest.mark.parametrize(
    ("cells", "sep", "options", "expected"),
    [
        (["1,5", "1,250", "3"], ";", {}, [1.5, 1.25, 3]),
        (["1.234,5", "980", "2.000"], ";", {}, [1234.5, 980, 2000]),
        (["1 234,5", "980"], ";", {}, [1234.5, 980]),
        (["1,234.5", "980"], "\t", {}, [1234.5, 980]),
        (["2.652", "0.980"], ";", {}, [2.652, 0.98]),
        (["2.652", "1.5"], ";", {}, [2.652, 1.5]),
        (["2.652", "980"], ",", {}, [2.652, 980]),
        (["2.652", "1.980"], "\t", {}, [2.652, 1.98]),
        (["2.652", "980"], ";", {"decimal": "."}, [2.652, 980]),
        (["2.652", "980", "1,5"], ";", {"decimal": ","}, [2652, 980, 1.5]),
        (["\u22121,5", "+2", "1e3"], ";", {}, [-1.5, 2, 1000]),
        (["\uff12\uff17\uff0e\uff17", "2"], ",", {}, [27.7, 2]),
        (["1", "-9", "-9.0", "2"], ";", {"missing_values": -9}, [1, 2]),
        (["1,5", "n.d.", "99,9", "2"], ";", {"missing_values": {"X": ["n.d.", 99.9]}}, [1.5, 2]),
    ],
)
def test_numbers(tmp_path, cells, sep, options, expected):
    dataset = load(tmp_path, column(cells, sep), family="linear", **options)
    assert_array_equal(dataset.data.x[:, 0], expected)


@pytest.mark.parametrize(
    ("cells", "sep"),
    [
        (["2.652", "980"], ";"),
        (["2.650", "980"], "\t"),
        (["2.652", "3.464"], ";"),
        (["2.000", "NA", "980"], ";"),
        (["980"] * 80 + ["2.652"], ";"),
        (["1,5", "2.652", "2,5"], ";"),
        (["1.5", "1,250", "2.5"], ";"),
        (['"1,3"', "1", '"2,3"'], ","),
    ],
)
def test_numbers_that_could_be_others_are_refused(tmp_path, cells, sep):
    with pytest.raises(jaxsel.DataError, match=r"column 'x', line \d+.*--decimal"):
        load(tmp_path, column(cells, sep))


def test_a_cell_that_holds_a_number_is_not_read_as_text():
    frame = pd.DataFrame({"x": [2.652, "1,5", 3], "case": [0, 1, 0]})
    for decimal in (None, ","):
        dataset = load_dataset(frame, outcome="case", decimal=decimal)
        assert_array_equal(dataset.data.x[:, 0], [2.652, 1.5, 3])


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["042", "0042", "250"], ["0042", "042", "250"]),
        (["250.1", "250.10", "3"], ["3", "250.1", "250.10"]),
        (["10.0", "2.0", "1.0"], ["1", "2", "10"]),
    ],
)
def test_codes_are_compared_as_they_were_written(tmp_path, cells, levels):
    dataset = load(tmp_path, column([*cells, ""], ","), categorical="x")
    assert dataset.settings["recipe"]["parts"]["x"]["levels"] == levels
    assert_array_equal(dataset.recipe.apply(tmp_path / "data.csv")[:3], dataset.data.x)


def test_long_ids(tmp_path):
    ids = pd.array([10**17 + j // 2 for j in range(7)] + [None], "Int64")
    frame, matched = FRAME.assign(set=ids), {"family": "conditional_logistic", "strata": "set"}
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    for source in (frame, tmp_path / "a.csv", tmp_path / "a.parquet"):
        found = load_dataset(source, outcome="case", **matched).data.strata
        assert_array_equal(found, [0, 0, 1, 1, 2, 2, 3])
    spoilt = (frame.astype({"set": float}), frame.assign(set="2.024E+17"), tmp_path / "a.xlsx")
    for source in spoilt:
        with pytest.raises(jaxsel.DataError, match="lost its last digits"):
            load_dataset(source, outcome="case", **matched)


def test_ids_that_differ_in_letter_case():
    sets = [f"{letter}{j}" for j in range(20) for letter in "aAaA"]
    frame = pd.DataFrame({"set": sets, "x": np.sin(range(80)), "case": [0, 0, 1, 1] * 20})
    dataset = load_dataset(frame, outcome="case", family="conditional_logistic", strata="set")
    assert len(set(dataset.data.strata)) == 40


def test_labels_that_look_like_other_codes(tmp_path):
    path = labelled(tmp_path, FRAME, case={0: "1", 1: "2"})
    for event in (None, 1, "2", "code 1"):
        assert_array_equal(load_dataset(path, outcome="case", event=event).data.y, CASE)
    with pytest.raises(jaxsel.DataError, match="'code 1' or 'code 0'"):
        load_dataset(path, outcome="case", event="1")


def test_a_labelled_amount(tmp_path):
    frame = FRAME.assign(age=[999, 90, *AGE[2:]])
    path = labelled(tmp_path, frame, age={999: "Refused", 90: "90 or older", 998: "Not asked"})
    with pytest.raises(jaxsel.DataError, match="999 = Refused"):
        load_dataset(path, outcome="case", not_missing=90)
    dataset = load_dataset(path, outcome="case", missing_values="Refused", not_missing={"age": 90})
    assert_array_equal(dataset.data.x[:, 0], [90, *AGE[2:]])
    assert dataset.dropped.to_dict() == {1: "missing age"}


def test_a_level_called_na(tmp_path):
    text = "region,x,case\nNA,1,0\nEU,2,1\nNA,3,1\nEU,NA,0\n"
    for kept in ("NA", {"region": ["NA"]}):
        dataset = load(tmp_path, text, not_missing=kept)
        assert dataset.layout.columns == ("region[NA]", "x")
        assert_array_equal(dataset.data.x, [[1, 1], [0, 2], [1, 3]])


def test_missing_values_on_the_command_line():
    table, _ = DataOptions("example", missing_values=["-9,age=998,999", "<=5"]).read()
    assert table.missing_values == {"*": ["-9", "<=5"], "age": ["998", "999"]}


def test_an_spss_weight_after_text_and_labels(tmp_path):
    path, frame = tmp_path / "data.sav", FRAME.assign(note="x" * 20, count=2.0)
    about = {"column_labels": {"age": "Age, y"}, "missing_ranges": {"age": [{"lo": 98, "hi": 99}]}}
    pyreadstat.write_sav(frame, str(path), **about)
    content = bytearray(path.read_bytes())
    content[76:80] = struct.pack("<i", 7)  # the note takes three records
    path.write_bytes(content)
    with pytest.raises(jaxsel.DataError, match="--exclude count"):
        load_dataset(path, outcome="case", exclude="note")
    dataset = load_dataset(path, outcome="case", exclude=["note", "count"])
    assert_clean(dataset)
    assert dataset.notices[0].kind == "weight_unused"


def test_a_transport_file_with_two_data_sets(tmp_path):
    path = tmp_path / "data.xpt"
    pyreadstat.write_xport(FRAME, str(path), file_format_version=5)
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])
    with pytest.raises(jaxsel.DataError, match="more than one data set"):
        load_dataset(path, outcome="case")


def test_a_hidden_sheet_is_passed_over(tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        FRAME[:4].to_excel(book, sheet_name="old", index=False)
        FRAME.to_excel(book, sheet_name="new", index=False)
    book = openpyxl.load_workbook(path)
    book.active, book["old"].sheet_state = 1, "hidden"
    book.save(path)
    assert_clean(load_dataset(path, outcome="case"))
    assert load_dataset(path, outcome="case", sheet="old").n_used == 4


def test_a_parquet_index_is_a_column(tmp_path):
    FRAME.astype({"smoker": "category"}).set_index("age").to_parquet(tmp_path / "data.parquet")
    assert_clean(load_dataset(tmp_path / "data.parquet", outcome="case"))


ROWS = CLEAN.splitlines()
QUOTED = [",".join(f'"{cell}"' for cell in row.split(",")) for row in ROWS]
NAMED = [QUOTED[0], *(f'"row {j}",{row}' for j, row in enumerate(QUOTED[1:]))]


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (['"Stroke study,', 'second line"', *ROWS], {"skip_rows": 2}),
        (['"Stroke study,', 'second line"', *ROWS], {"skip_rows": 1}),
        (['Pipes of 5"', *ROWS], {"skip_rows": 1}),
        (["sep=;", *(row.replace(",", ";") for row in ROWS)], {}),
        (["sep=~", *(row.replace(",", "~") for row in ROWS)], {}),
        ([row.replace(",", " ") for row in ROWS], {}),
        (["".join(f"{cell:>9}" for cell in row.split(",")) for row in ROWS], {"sep": "space"}),
        ([row.replace(",", " ").replace(".", ",") for row in ROWS], {}),
        (NAMED, {}),
        ([row.replace(",", " ") for row in NAMED], {}),
        ([ROWS[0], *(f"{j},{row}" for j, row in enumerate(ROWS[1:], 1))], {}),
        ([ROWS[0], *(f"{row}," for row in ROWS[1:])], {}),
        ([f"{ROWS[0]},", *ROWS[1:]], {}),
        (ROWS, {"outcome": "CASE", "terms": ["Age", "SMOKER"]}),
    ],
)
def test_layouts(tmp_path, lines, options):
    text = "\n".join(lines) + "\n"
    assert_clean(load(tmp_path, text, **options))
    by_level = load(tmp_path, text, categorical="age", **options)
    assert by_level.settings["reference_levels"]["age"] == "38.75"


def test_a_compressed_file(tmp_path):
    (tmp_path / "data.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert_clean(load_dataset(tmp_path / "data.csv.gz", outcome="case"))


def test_durations_are_days(tmp_path):
    frame = FRAME.assign(stay=pd.to_timedelta([None, *AGE[1:]], "D"))
    for source in (frame, pd.read_csv(io.StringIO(frame.to_csv(index=False)))):
        dataset = load_dataset(source, family="cox", outcome="case", time="stay")
        assert_allclose(dataset.data.time, AGE[1:])
    with pytest.raises(jaxsel.DataError, match="'stay' holds durations"):
        load_dataset(frame, outcome="case")


def test_a_censoring_flag_needs_its_event():
    frame = FRAME.rename(columns={"case": "CNSR"})
    cox = {"family": "cox", "outcome": "CNSR", "time": "age"}
    with pytest.raises(jaxsel.DataError, match="--event 0"):
        load_dataset(frame, **cox)
    assert_array_equal(load_dataset(frame, **cox, event=0).data.y, 1 - np.array(CASE))


RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "refused"),
    [
        ("pid", RANDOM.choice(10**6, 200, replace=False), True),
        ("SEQN", np.sort(RANDOM.choice(10**4, 200, replace=False)), True),
        ("patientId", np.repeat(RANDOM.choice(10**6, 100, replace=False), 2), True),
        ("chart", RANDOM.choice(400, 200, replace=False), True),
        ("income", RANDOM.choice(10**6, 200, replace=False), False),
        ("lipid", RANDOM.integers(100, 300, 200), False),
        ("site_id", RANDOM.integers(1, 3, 200), False),
    ],
)
def test_identifiers(name, values, refused):
    frame = pd.DataFrame({name: values, "y": [0, 1] * 100})
    assert load_dataset(frame, outcome="y", terms=[name]).n_used == 200
    for options in ({"outcome": "y"}, {"formula": "y ~ ."}):
        if refused:
            with pytest.raises(jaxsel.DataError, match=f"'{name}' looks like an identifier"):
                load_dataset(frame, **options)
        else:
            assert load_dataset(frame, **options).n_used == 200


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace("yes", "#REF!", 1), {}, "'#REF!' in column 'smoker', line 2"),
        (CLEAN.replace(",", " ").replace("55.0", ""), {"sep": " "}, "Line 4 .* too few fields"),
        (column(["2020-01-05", "2021-03-04"]), {}, "'x' holds dates"),
        (column(["26AUG2019", "01SEP2019"]), {}, "'x' holds dates"),
        ("Dose,DOSE,case\n1,2,0\n2,1,1\n", {"terms": "dose"}, "Unknown column"),
        (CLEAN, {"missing_values": {"weight": 9}}, "Unknown column 'weight'"),
        (CLEAN, {"missing_values": "NA", "not_missing": "NA"}, "in both"),
        (CLEAN, {"sheet": "Sheet1"}, "`sheet` does not apply to data.csv"),
    ],
)
def test_errors_name_the_cause(tmp_path, text, options, message):
    with pytest.raises(jaxsel.InputError, match=message):
        load(tmp_path, text, **options)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("data.xlsx", {"sep": ";"}, "`sep` does not apply"),
        ("data.xlsx", {"encoding": "cp1252"}, "`encoding` does not apply"),
        ("data.sav", {"skip_rows": 1}, "`skip_rows` does not apply"),
        ("data.parquet", {"sheet": "a"}, "`sheet` does not apply"),
        ("data.rds", {}, "R's own format"),
        ("data.sav.gz", {}, "compressed"),
    ],
)
def test_formats_and_their_options(tmp_path, name, options, message):
    (tmp_path / name).touch()
    with pytest.raises(jaxsel.InputError, match=message):
        load_dataset(tmp_path / name, outcome="case", **options)


def test_a_data_frame_takes_no_options_of_a_file():
    with pytest.raises(jaxsel.InputError, match="`sep` does not apply to a data frame"):
        load_dataset(FRAME, outcome="case", sep=";")


def test_text_codes_are_not_taken_for_numbers():
    with pytest.raises(jaxsel.DataError, match=r"'dx'.*--categorical"):
        load_dataset(REFERENCE / "field" / "text_codes.sav", family="linear", outcome="stay")
