"""Delimited text as people save it."""

import gzip
import io
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastsoftmax as fs
from fastsoftmax.cli.inputs import read_options
from fastsoftmax.cli.parser import build_parser
from fastsoftmax.io import limits
from fastsoftmax.io.readers import (
    ReadOptions,
    Schema,
    delimited,
    layout,
    read_batches,
    read_training_data,
)
from fastsoftmax.io.readers.columns import as_matrix
from fastsoftmax.io.readers.dialect import Dialect, read_lines, records

HEADER = ["length", "mass", "kind"]
ROWS = [[f"{i % 7 - 2}.5", str(1000 + 37 * i), ["007", "NA", "Rosé"][i % 3]] for i in range(30)]
X = np.array([row[:2] for row in ROWS], float)
LABELS = [row[2] for row in ROWS]


def text(rows=(HEADER, *ROWS), delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in rows)


def changed(row, column, value):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = value
    return text([HEADER, *rows])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(contents, *options):
        path = tmp_path_factory.mktemp("tables") / "data"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        args = build_parser().parse_args(["train", str(path), "-o", "-", *options])
        return read_training_data(path, read_options(args))

    return read


def numbers(data):
    with data.locating():
        return as_matrix(data.X, data.decimal)


@pytest.fixture(params=["one block", "many blocks"])
def blocks(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(delimited, "_LARGEST_BLOCK", 100)


CLEAN = text()
GERMAN = text(delimiter=";").replace(".", ",")
SAME_AS_CLEAN = {
    "clean": CLEAN,
    "no header": text(ROWS),
    "numbered header": text([["0", "1", "kind"], *ROWS]),
    "tabs": text(delimiter="\t"),
    "bars": text(delimiter="|"),
    "spaces": text(delimiter=" "),
    "decimal commas": GERMAN,
    "decimal commas, no header": GERMAN.split("\n", 1)[1],
    "quoted decimal commas": text(
        [HEADER, *([f'"{a.replace(".", ",")}"', b, c] for a, b, c in ROWS)]
    ),
    "thousands commas": text([HEADER, *([a, f'"{int(b):,}"', c] for a, b, c in ROWS)]),
    "thousands points": GERMAN.replace(";1", ";1.").replace(";2", ";2."),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("NA\n", "NA\n\n,,\n  \n"),
    "title": "Measurements, 2024\n\n" + CLEAN,
    "padded title": "Measurements;;\n;;\n" + GERMAN,
    "separator hint": "sep=;\n" + GERMAN,
    "space after comma": text(delimiter=", "),
    "space before quote": text([[f'"{cell}"' for cell in row] for row in (HEADER, *ROWS)], ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator, no header": text(ROWS).replace("\n", ",\n"),
    "trailing separator on rows": text([HEADER]) + text(ROWS).replace("\n", ",\n"),
    "R's row names": text([HEADER, *([f'"{i}"', *row] for i, row in enumerate(ROWS))]),
    "R's row names, spaces": text([HEADER, *([f"r{i}", *row] for i, row in enumerate(ROWS))], " "),
    "aligned right": text([[cell.rjust(7) for cell in row] for row in (HEADER, *ROWS)], " "),
    "aligned left, no header": text([[cell.ljust(6) for cell in row] for row in ROWS], ""),
    "two spaces": text(delimiter="  "),
    "savetxt": "# " + CLEAN,
    "savetxt, spaces": "# made on Monday\n# " + text(delimiter=" "),
    "comments": "# a, b, c\n#\n" + CLEAN,
    "units": text([HEADER, ["cm", "g", ""], *ROWS]),
    "units and a rule": text([HEADER, ["(cm)", "-", "class"], ["---", "---", "---"], *ROWS]),
    "one unit": text([HEADER, ["cm", "-", "-"], *ROWS]),
    "dashes": text([HEADER, ["-", "-", "-"], *ROWS]),
    "one long rule": text([HEADER, ["-------+------"], *ROWS], " | "),
    "Markdown": text([["", *row, ""] for row in (HEADER, ["---"] * 3, *ROWS)], "|"),
    "minus sign": CLEAN.replace("-", "−"),
    "decomposed accent": changed(29, 2, "Rose\u0301"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_file_reads_as_the_clean_one(read, blocks, name):
    data = read(SAME_AS_CLEAN[name])
    np.testing.assert_array_equal(numbers(data), X)
    assert data.y.tolist() == LABELS
    assert data.has_header == ("no header" not in name)


YEARS = text([["2019", "2023", "kind"], *ROWS])
THOUSANDS = text([["mass", "kind"], *([f"{int(b):,}", c] for _, b, c in ROWS)], ";")
REFUSED = {
    "line 22: column 'mass'": changed(20, 1, "heavy"),
    "line 24: column 'mass'": "Title\n\n" + changed(20, 1, "heavy"),
    "line 2: column 'mass'": changed(0, 1, "heavy"),
    "line 5: column 'mass'": changed(3, 1, "inf"),
    "line 6: there is no label": changed(4, 2, ""),
    "line 7 has 4 fields": changed(5, 2, "a,b"),
    "line 28 has an unmatched quote": changed(26, 2, '"open'),
    "line 1 has 3 fields, but most lines have 4": text([HEADER, *(["r", *row] for row in ROWS)]),
    "line 32: 'Total' marks": CLEAN + "1.5,46095,Total\n",
    "--header or --no-header": YEARS,
    "--encoding cp1252": CLEAN.encode("cp1252"),
    "--encoding utf-16": CLEAN.encode("utf-16"),
    "more than one column is named 'a'": text([["a", "a", "kind"], *ROWS]),
    "does not look like classes": text(
        [row[::-1] for row in (HEADER, *ROWS)][:1] + [[a, a, b] for a, b, _ in ROWS]
    ),
    "header but no rows": text([HEADER]),
    "has no rows": "",
    "gzip data is damaged": gzip.compress(CLEAN.encode())[:-20],
}


@pytest.mark.parametrize("message", REFUSED)
def test_fault_is_named(read, blocks, message):
    with pytest.raises(ValueError, match=message):
        numbers(read(REFUSED[message]))


def test_options_settle_what_is_ambiguous(read):
    assert len(read(YEARS, "--header").y) == 30
    assert len(read(YEARS, "--no-header").y) == 31
    assert read(THOUSANDS).decimal is None
    np.testing.assert_array_equal(numbers(read(THOUSANDS, "--decimal", "."))[:, 0], X[:, 1])
    np.testing.assert_allclose(numbers(read(THOUSANDS, "--decimal", ","))[:, 0], X[:, 1] / 1000)
    assert read(CLEAN.encode("utf-16"), "--encoding", "utf-16").y.tolist() == LABELS
    assert read(CLEAN.encode("cp1252"), "--encoding", "cp1252").y.tolist() == LABELS
    assert len(read("a,b,c\n" + CLEAN, "--skip-rows", "1").y) == 30
    assert read(changed(0, 1, "-999"), "--missing=-999").X["mass"][:2].to_pylist() == [None, 1037]
    assert read(CLEAN, "--text", "2").X["mass"][0].as_py() == "1000"
    np.testing.assert_array_equal(numbers(read(CLEAN, "--ignore", "Length")), X[:, 1:])


@pytest.mark.parametrize("cell", ["02134", "10A", "0x1F", "NA", "1" * 20])
def test_column_stays_as_typed_unless_all_of_it_is_plain_numbers(read, blocks, cell):
    data = read(changed(27, 1, cell))
    assert data.X["length"].type == pa.float64()
    assert data.X["mass"].to_pylist() == [row[1] for row in ROWS[:27]] + [cell, "2036", "2073"]


def test_whole_numbers_stay_whole_until_a_fraction(read, blocks):
    assert read(CLEAN).X["mass"].type == pa.int64()
    assert read(changed(27, 1, "0.25")).X["mass"][26:28].to_pylist() == [1962, 0.25]


@pytest.mark.parametrize(
    ("contents", "trained", "expected"),
    [("2.500", ",", 2500), ("2.500", ".", 2.5), ("2.500\n2.5", ",", 2.5), ('"2,500"', ",", 2.5)],
)
def test_training_settles_the_decimal_mark_that_a_file_leaves_open(
    tmp_path, contents, trained, expected
):
    (tmp_path / "x").write_text(f"mass\n{contents}\n", "utf-8")
    schema = Schema(["mass"], has_header=True, decimal=trained)
    assert next(read_batches(tmp_path / "x", ReadOptions(), schema)).X[0, 0] == expected


def test_kept_columns_are_as_typed(tmp_path, blocks):
    (tmp_path / "x").write_text(changed(3, 1, "007"), "utf-8")
    schema = Schema(HEADER, "kind", has_header=True)
    batches = [*read_batches(tmp_path / "x", ReadOptions(), schema, labelled=True, keep=["MASS"])]
    assert pa.concat_tables(batch.kept for batch in batches)["mass"][3].as_py() == "007"
    assert np.vstack([batch.X for batch in batches])[3, 1] == 7
    assert np.hstack([batch.y for batch in batches]).tolist() == LABELS


def test_quoted_cells_may_hold_separators_and_line_ends(read, blocks):
    assert read(changed(9, 2, '"a,\n""b"""')).y[9] == 'a,\n"b"'
    assert read(changed(9, 2, '5" nail')).y.tolist()[9:11] == ['5" nail', "NA"]
    for cell in ("Hi, Al\nroom 5", "one,\ntwo,\nthree,\n4", "a,b\nc", "Sure?\nb, yes"):
        assert read(f'say,y\n"{cell}",a\nno,b\n').X["say"].to_pylist() == [cell, "no"]
    with pytest.raises(ValueError, match="line 2 opens a quote"):
        read('say,y\n"open,b\n5",a\nno,b\n')


@pytest.mark.parametrize("start", [0, 1500])
@pytest.mark.parametrize("swallowed", [1, 6])
@pytest.mark.parametrize("order", [1, -1])
def test_stray_quote_never_swallows_a_few_rows(read, start, swallowed, order):
    notes = ["note"] * (start + 20)
    notes[start], notes[start + swallowed] = '"To be; or not', 'so he said"'
    labels = ["ab"[i % 2] if i < 1200 else "c" for i in range(len(notes))]
    rows = [["text", "y"], *map(list, zip(notes, labels, strict=True))]
    contents = text([row[::order] for row in rows])
    with pytest.raises(ValueError, match=f"line {start + 2} .*--no-quotes"):
        read(contents, "--target", "y")
    assert read(contents, "--target", "y", "--no-quotes").X["text"].to_pylist() == notes


@pytest.mark.parametrize(
    ("cell", "is_stray"),
    [('"To be\n3,he said"', True), ('"It cost\n1,500 dollars"', False), ('"Was\n3, now 4"', False)],
)
def test_row_numbers_tell_a_stray_quote_from_text(tmp_path, cell, is_stray):
    (tmp_path / "x").write_text(f"id,text\n1,fine\n2,{cell}\n4,ok\n", "utf-8")
    rows = records(read_lines(tmp_path / "x", "utf-8"), Dialect(","), 0)
    if is_stray:
        with pytest.raises(ValueError, match="line 3 opens a quote"):
            list(rows)
    else:
        assert [row[1] for _, row in rows] == ["text", "fine", cell.strip('"'), "ok"]


@pytest.mark.parametrize("delimiter", "\t,")
@pytest.mark.parametrize("closing", ['5"', '5" nails', "none"])
@pytest.mark.parametrize("start", [0, 100])
def test_stray_quote_never_swallows_rows(read, monkeypatch, delimiter, closing, start):
    monkeypatch.setattr(layout, "_SAMPLE_CELLS", 1)
    notes = ["note"] * (start + 40)
    notes[start + 3], notes[start + 33] = '"open', closing
    rows = [[note, "ab"[i % 2]] for i, note in enumerate(notes)]
    contents = text([["text", "y"], *rows], delimiter)
    with pytest.raises(ValueError, match=f"line {start + 5} .*--no-quotes"):
        read(contents)
    assert read(contents, "--no-quotes").X["text"].to_pylist() == notes
    if closing == '5"':
        assert len(read(contents, "--quotes").y) == len(notes) - 30


def test_inches_and_line_breaks_in_a_long_file(read, monkeypatch):
    monkeypatch.setattr(delimited, "_LARGEST_BLOCK", 1000)
    cells = ["plain", '5" nails', '"two\nlines, here"', '"a ""b"""']
    picks = [0] * 500 + [1] + np.random.default_rng(0).integers(4, size=1000).tolist()
    contents = text([HEADER, *([str(i), cells[k], "ab"[i % 2]] for i, k in enumerate(picks))])
    expected = pd.read_csv(io.StringIO(contents))[HEADER[:2]]
    assert read(contents).X.to_pydict() == expected.to_dict("list")


@pytest.mark.parametrize("header", [[["size", "tags", "y"]], []])
@pytest.mark.parametrize("mark", "|; ")
def test_other_separator_in_one_cell_of_every_row(read, header, mark):
    rows = [[str(i), f"red{mark}big", "ab"[i % 2]] for i in range(60)]
    assert read(text(header + rows)).X.column(1).to_pylist() == [f"red{mark}big"] * 60


@pytest.mark.parametrize("name", ["#", "# of rooms", "#id"])
def test_name_may_begin_with_a_hash(read, name):
    assert read(CLEAN.replace("length", name)).columns[0] == name


def test_sentences_in_a_single_column_are_not_split(tmp_path):
    (tmp_path / "x").write_text("query\nhow are you\nwhat is it\n", "utf-8")
    schema = Schema(["query", "intent"], "intent", has_header=True, used=["query"])
    (batch,) = read_batches(tmp_path / "x", ReadOptions(), schema, lambda X, decimal: X)
    assert batch.X["query"].to_pylist() == ["how are you", "what is it"]


def test_names_that_an_ascii_locale_cannot_spell(tmp_path):
    (tmp_path / "größe.csv").write_text(CLEAN.replace("kind", "größe"), "utf-8")
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [
        "train",
        tmp_path / "größe.csv",
        "--target",
        "größe",
        "-C",
        "1",
        "-o",
        tmp_path / "m",
    ]
    subprocess.run([sys.executable, "-m", "fastsoftmax", *command], env=environment, check=True)
    assert fs.load(tmp_path / "m").classes_.tolist() == ["007", "NA", "Rosé"]


@pytest.mark.parametrize("limit", ["CELLS", "COLUMNS", "CLASSES", "WEIGHTS", "UNPACKED_BYTES"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(ValueError, match="over the limit of 2"):
        read(SAME_AS_CLEAN["gzip"])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.integers(len("length,mass,kind\n"), len(CLEAN)),
    st.integers(0, 3),
    st.text(',;"\t .x\0é', max_size=3),
)
def test_damaged_csv_is_refused_or_keeps_its_other_rows(read, place, n_removed, inserted):
    try:
        data = read(CLEAN[:place] + inserted + CLEAN[place + n_removed :])
        found = numbers(data)
    except ValueError:
        return
    assert len(data.y) >= 29
    assert (found[:, None] == X).all(axis=2).any(axis=0).sum() >= 28
