"""CSV and Parquet files as people save them."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from fastsoftmax.cli.inputs import read_training_data
from fastsoftmax.cli.parser import build_parser
from fastsoftmax.io import limits, tables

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
    path = tmp_path_factory.mktemp("tables") / "data"

    def read(contents, *options):
        if isinstance(contents, pa.Table):
            parquet.write_table(contents, path)
        else:
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read_training_data(
            build_parser().parse_args(["train", str(path), "-o", "-", *options])
        )

    return read


@pytest.fixture(params=["one block", "many blocks"])
def blocks(request, monkeypatch):
    if request.param == "many blocks":
        read_block = tables._read_block
        monkeypatch.setattr(tables, "_read_block", lambda file, size: read_block(file, 40))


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
    "pandas index": text([["", *HEADER], *([str(i), *row] for i, row in enumerate(ROWS))]),
    "minus sign": CLEAN.replace("-", "−"),
    "decomposed accent": changed(29, 2, "Rose\u0301"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_file_reads_as_the_clean_one(read, blocks, name):
    data = read(SAME_AS_CLEAN[name])
    np.testing.assert_array_equal(data.X, X)
    assert data.y.tolist() == LABELS


YEARS = text([["2019", "2023", "kind"], *ROWS])
THOUSANDS = text([["mass", "kind"], *([f"{int(b):,}", c] for _, b, c in ROWS)], ";")
REFUSED = {
    "line 22: column 'mass' holds numbers, but 'heavy'": changed(20, 1, "heavy"),
    "line 24: column 'mass'": "Title\n\n" + changed(20, 1, "heavy"),
    "line 5: column 'mass' holds an infinite": changed(3, 1, "inf"),
    "line 6: there is no label": changed(4, 2, ""),
    "line 7 has 4 fields": changed(5, 2, "a,b"),
    "line 28 has an unmatched quote": changed(26, 2, '"open'),
    "line 1 has 3 fields, but most lines have 4": text([HEADER, *(["r", *row] for row in ROWS)]),
    "line 32: 'Total' marks": CLEAN + "1.5,46095,Total\n",
    "--header or --no-header": YEARS,
    "--decimal": THOUSANDS,
    "'1000 kg' is not one": text([HEADER, *([a, b + " kg", c] for a, b, c in ROWS)]),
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
        read(REFUSED[message])


def test_options_settle_what_is_ambiguous(read):
    assert len(read(YEARS, "--header").y) == 30
    assert len(read(YEARS, "--no-header").y) == 31
    np.testing.assert_array_equal(read(THOUSANDS, "--decimal", ".").X[:, 0], X[:, 1])
    np.testing.assert_allclose(read(THOUSANDS, "--decimal", ",").X[:, 0], X[:, 1] / 1000)
    assert read(CLEAN.encode("utf-16"), "--encoding", "utf-16").y.tolist() == LABELS
    assert len(read("a,b,c\n" + CLEAN, "--skip-rows", "1").y) == 30
    assert read(changed(0, 1, "-999"), "--missing=-999").X[0, 1] == X[1:, 1].mean()
    assert "heavy" in read(changed(0, 0, "heavy"), "--text", "1").preparation.categories_["length"]
    np.testing.assert_array_equal(read(CLEAN, "--ignore", "Length").X, X[:, 1:])


def test_stray_word_after_a_long_run_of_missing_numbers(read):
    rows = [["", "1", "a"], ["", "2", "b"]] * 10_000 + [["1", "1", "a"]] * 5 + [["x", "1", "a"]]
    with pytest.raises(ValueError, match="line 20007: column 'length'"):
        read(text([HEADER, *rows]))


def test_quoted_cells_may_hold_separators_and_line_ends(read, blocks):
    assert read(changed(9, 2, '"a,\n""b"""')).y[9] == 'a,\n"b"'
    assert read(changed(9, 2, '5" nail')).y.tolist()[9:11] == ['5" nail', "NA"]


def test_text_is_encoded_and_missing_numbers_are_filled(read, caplog):
    data = read("size,town,y\n1,Oslo,1\nNA,Rome,10\n5,Oslo,2\n?,,2\n")
    np.testing.assert_array_equal(data.X, [[1, 0, 1, 0], [3, 0, 0, 1], [5, 0, 1, 0], [3, 1, 0, 0]])
    assert data.y.tolist() == [1, 10, 2, 2]
    assert "2 missing" in data.preparation.summary_["size"]
    later = pd.DataFrame({"Town": ["ROME", "Bern", None], "size": [np.nan, 2, 4]})
    expected = [[3, 0, 0, 1], [2, 0, 0, 0], [4, 1, 0, 0]]
    np.testing.assert_array_equal(data.preparation.transform(later), expected)
    assert "unseen in training add nothing: 'Bern'" in caplog.text


def test_many_categories_stay_sparse_and_names_are_left_out(read):
    data = read(
        text([["who", "town", "y"], *([f"p{i}", f"t{i % 500}", "ab"[i % 2]] for i in range(1000))])
    )
    assert (data.X.shape, data.X.nnz) == ((1000, 500), 1000)
    assert data.preparation.summary_["who"].startswith("left out")


def test_parquet_matches_csv_and_ignores_the_pandas_index(read):
    frame = pd.DataFrame({"length": X[:, 0], "mass": X[:, 1].astype(int), "kind": LABELS})
    frame = frame.astype({"kind": "category"}).set_axis(np.arange(30) ** 2)
    data = read(pa.Table.from_pandas(frame))
    np.testing.assert_array_equal(data.X, X)
    assert data.y.tolist() == LABELS


def test_parquet_lists_become_columns(read):
    np.testing.assert_array_equal(read(pa.table({"v": X.tolist(), "y": LABELS})).X, X)
    with pytest.raises(ValueError, match="differ in length"):
        read(pa.table({"v": [[1, 2], [3]], "y": ["a", "b"]}))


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
    except ValueError:
        return
    assert len(data.y) >= 29
    assert (data.X[:, None] == X).all(axis=2).any(axis=0).sum() >= 28


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.floats(0, 0.999), st.integers(1, 255))
def test_damaged_parquet_never_raises_anything_but_value_error(read, place, flip):
    sink = pa.BufferOutputStream()
    parquet.write_table(pa.table({"a": X[:, 0], "kind": LABELS}), sink)
    contents = bytearray(sink.getvalue())
    contents[int(place * len(contents))] ^= flip
    try:
        data = read(bytes(contents))
    except ValueError:
        return
    assert len(data.X) == len(data.y) == 30
