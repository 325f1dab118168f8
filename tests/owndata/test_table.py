import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from simstudy.errors import InputError
from simstudy.owndata import table
from simstudy.owndata.table import Dialect, read_table, write_table

CLEAN = "a,b\n1.5,-2\n1234.25,4\n5,0.125\n"
VALUES = [[1.5, -2], [1234.25, 4], [5, 0.125]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "aligned with spaces": CLEAN.replace(",", "   ").replace("\n5", "\n  5"),
    "padded": CLEAN.replace(",", " , "),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,\n"),
    "title": "Trial 7\n" + CLEAN,
    "padded title": "Trial 7,\n,\n" + CLEAN,
    "title with commas": "Trial, day one, ward two\n\n" + CLEAN,
    "title with a number": "Rows,3\n" + CLEAN,
    "title with another delimiter": "Trial, day one\n" + GERMAN,
    "excel's hint": "sep=;\n" + GERMAN,
    "quoted": '"a","b"\n"1.5","-2"\n"1,234.25","4"\n"5","0.125"\n',
    "quoted decimal commas": 'a,b\n"1,5",-2\n"1.234,25",4\n5,"0,125"\n',
    "grouped with spaces": GERMAN.replace("1234", "1\u202f234"),
    "typeset minus": CLEAN.replace("-", "\u2212"),
    "exponents": CLEAN.replace("0.125", "+1.25E-01"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "starts in the second column": "," + CLEAN.replace("\n", "\n,"),
    "row labels": ",a,b\n0,1.5,-2\n1,1234.25,4\n2,5,0.125\n",
    "R's row names": '"a" "b"\n"1" 1.5 -2\n"2" 1234.25 4\n"3" 5 0.125\n',
    "R's row names, in words": "a\tb\nMazda RX4\t1.5\t-2\nFiat 128\t1234.25\t4\nVolvo\t5\t0.125\n",
    "R's row names and a factor": "a,b,kind\n1,1.5,-2,x\n2,1234.25,4,x\n3,5,0.125,y\n",
    "spaces and tabs": "a \tb\n1.5 -2\n1234.25\t4\n5 \t 0.125\n",
    "remarks": "a,b,note\n1.5,-2,\n1234.25,4,see 20240101123456 and 99999999\n5,0.125\n",
    "remarks without a name": "a,b\n1.5,-2,fine\n1234.25,4,odd\n5,0.125,fine\n",
    "one remark without a name": "a b\n1.5 -2\n1234.25 4 check this one\n5 0.125\n",
    "dates first": "day,a,b\n2024-01-01,1.5,-2\n2024-01-02,1234.25,4\n2024-01-03,5,0.125\n",
    "an empty column": "a,c,b\n1.5,,-2\n1234.25,NA,4\n5,,0.125\n",
    "numpy's header": "# " + CLEAN,
}

REFUSED = {
    "a,b\n1.5,2\n3,\n4,5\n": "column 'b' has an empty cell on line 3",
    'a\n1.5\n""\n4\n': "column 'a' has an empty cell on line 3",
    "a,b\nNA,NA\n3,1\n4,5\n": "column 'a' has a missing value .* on line 2",
    "a,b\n1,x\n3,1\n4,5\n": "column 'b' has 'x' on line 2",
    "a,b\n1,2\n3,1e999\n": "column 'b' has '1e999' on line 3",
    "a,b\n1,5 kg\n2,7 kg\n": "column 'b' holds text",
    "a,b\n1,<0.5\n2,<0.5\n3,0.7\n": "column 'b' has '<0.5' on line 2",
    "a,b\n1.5,2,3\n2.5,4,5\n": "line 1 has 2 names for 3 columns",
    "a,b\n1,2\n3\n4,5\n": "line 3 has 1 cell",
    "a,b\n1,2\n3,4,5\n4,5\n": "line 3 has 3 cell",
    "a,b\n1,2\n3,4\nTotal,6\n": "'Total' on line 4",
    "a;b\n1.234;2\n3;4\n": "line 2: '1.234' could have decimals or grouped thousands",
    'a,b\n"1,234",2\n3,4\n': "--decimal",
    "a;b\n1,5;2\n3;4.5\n": "'4.5' on line 3, but the decimal mark is ','",
    "a,b\ncm,kg\n1,2\n3,4\n": "line 1 and line 2 could each be the header",
    "x\n#DIV/0!\n1.5\n2.5\n": "line 1 and line 2 could each be the header",
    "2019,2020\n1.5,2\n3,4\n": "line 1 could be the header or data",
    "a,a\n1,2\n": "2 columns are called 'a'",
    "a,,b\n1,2,3\n": "column 2 has no name",
    "a,b\n": "no row of numbers",
    "": "no rows",
}


@pytest.fixture
def read(tmp_path):
    def read(text, columns=None, written_in="utf-8", **dialect):
        (tmp_path / "data.csv").write_bytes(text.encode(written_in))
        return read_table(tmp_path / "data.csv", columns, Dialect(**dialect))

    return read


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, form):
    found = read(SAME[form])
    assert found.names == ["a", "b"]
    assert_array_equal(found.values, VALUES)


@pytest.mark.parametrize("text", REFUSED)
def test_a_faulty_or_ambiguous_file_is_refused_with_the_cause(read, text):
    with pytest.raises(InputError, match=f"data.csv: .*{REFUSED[text]}"):
        read(text)


@pytest.mark.parametrize(
    "text", ["x y\n1.5\n-2\n3.25\n", "x y\n1,5\n-2\n3,25\n", "A title\nx y\n1,5\n-2,0\n3,25\n"]
)
def test_one_column(read, text):
    found = read(text)
    assert (found.names, found.values.tolist()) == (["x y"], [[1.5], [-2], [3.25]])


def test_a_blank_line_in_one_column_is_named_as_a_possible_missing_value(read):
    found = read("x\n1.5\n\n2\n \n3\n\n")
    assert found.values.tolist() == [[1.5], [2], [3]]
    assert "2 blank row(s), the first on line 3; in a table of one column" in found.notes[0]


def test_rs_row_names_are_not_the_thousands_of_one_column(read):
    found = read('"x"\n"1" 170\n"2" 165\n"3" 181\n"4" 159\n')
    assert (found.names, found.values.ravel().tolist()) == (["x"], [170, 165, 181, 159])


def test_incomplete_rows_can_be_dropped_and_are_counted(read):
    found = read("a,b,c\n1,2,\n3,NA,x\n,5,y\n6,7,\n", missing="drop")
    assert (found.values.tolist(), found.lines.tolist()) == ([[1, 2], [6, 7]], [2, 5])
    assert "2 of 4 row(s) for missing values, the first on line 3" in found.notes[-1]
    with pytest.raises(InputError, match="'x' on line 3"):
        read("a,b\n1,2\n3,x\n4,5\n", missing="drop")


def test_two_columns_of_integers_are_not_one_with_decimal_commas(read):
    assert read("a,b\n1,5\n3,25\n").values.tolist() == [[1, 5], [3, 25]]


def test_whatever_is_left_out_is_noted(read):
    found = read("Title\n,a,b,c\n0,1,2,x\n\n1,3,4,y\n", ["B", "a"])
    assert (found.values.tolist(), found.lines.tolist()) == ([[2, 1], [4, 3]], [3, 5])
    for left_out in "title", "'c'", "column 1", "1 blank row":
        assert any(left_out in note for note in found.notes)


def test_a_file_without_a_header_keeps_its_first_row(read):
    found = read(CLEAN.removeprefix("a,b\n"))
    assert (found.names, found.values.tolist()) == (["x1", "x2"], VALUES)


def test_options_settle_what_the_file_leaves_open(read):
    assert read("a;b\n1.234;2\n", decimal=".").values.tolist() == [[1.234, 2]]
    assert read("a;b\n1.234;2\n", decimal=",").values.tolist() == [[1234, 2]]
    assert read("7,8\n1,2\n", header=1).names == ["7", "8"]
    assert read("7,8\n1,2\n", header=0).values.tolist() == [[7, 8], [1, 2]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_must_be_named(read, encoding):
    text = CLEAN.replace("a", "Größe")
    with pytest.raises(InputError, match="--encoding"):
        read(text, written_in=encoding)
    assert read(text, written_in=encoding, encoding=encoding).names == ["Größe", "b"]


def test_numbers_survive_writing_and_reading_across_chunks(read, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_CELLS", 100)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5000, 2)) * 10.0 ** rng.integers(-30, 30, (5000, 2))
    stream = io.BytesIO()
    write_table(stream, ["=cmd()", 'a, "b"'], [values])
    text = stream.getvalue().decode()

    assert read(text).names == ["'=cmd()", 'a, "b"']
    assert_array_equal(read(text).values, values)
    assert_array_equal(read(text).lines, np.arange(2, 5002))
    with pytest.raises(InputError, match="line 5002"):
        read(text + "1,\n")


def test_limits(read, tmp_path):
    with pytest.raises(InputError, match="longer than the limit"):
        read("1," * 2**20)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(table.MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        read_table(tmp_path / "huge.csv")
