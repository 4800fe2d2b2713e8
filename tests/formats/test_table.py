import pytest

from krepro.errors import FormatError
from krepro.formats import table

CLEAN = "N,C,dtype,note\n1,32,fp16,first\n2,64,bf16,\n"
ROWS = [{"N": 1, "C": 32, "dtype": "fp16"}, {"N": 2, "C": 64, "dtype": "bf16"}]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").replace(",", "\t").encode("utf-16"),
        CLEAN.replace("first", "première").encode(),
        CLEAN.replace(",", ";").replace("first", "a, b, c").encode(),
        ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
        ("Requests,,,\nexported on Monday\n\n" + CLEAN + ",,,\n").encode(),
        CLEAN.replace(",", " , ").replace("32", "32.0").encode(),
        ("# one, two, three, four\n" + CLEAN.replace("fp16", '"fp16"')).encode(),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    assert [row.plain() for row in table.read(content, "t.csv")] == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman", "cp850"])
def test_a_table_in_a_code_page_is_refused_with_its_line(encoding):
    with pytest.raises(FormatError, match=r"t\.csv:2: is not UTF-8.*save it as UTF-8"):
        table.read(CLEAN.replace("first", "première").encode(encoding), "t.csv")


def test_a_spreadsheet_error_value_is_not_a_comment():
    assert table.read(b"N,C\n#N/A,2\n", "t.csv")[0].plain() == {"N": "#N/A", "C": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,4\n", "needs a header"),
        ("N,C\n", "needs a header"),
        ("N,N\n1,2\n", "t.csv:1: the column 'N' is repeated"),
        ("N,C\n1,2\n1,024,3\n", "t.csv:3: '3' is under no column"),
        ("PK\x03\x04", "save it as CSV"),
    ],
)
def test_a_bad_table_is_explained(text, message):
    with pytest.raises(FormatError, match=message):
        table.read(text.encode(), "t.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('N,note\n1,"open\n2,b\n3,c\n', "t.csv:2: a quote opens here"),
        ('N,note\n1,"open\n2,b\n3,"c"\n', "t.csv:2: a quote opens here"),
        ('N,note\n1,a\n2,"open', "t.csv:3: a quote opens here"),
        ('N,note,M\n1,"foo,3\n2,"bar",4\n', "t.csv:2: a quote opens here"),
        ('N,note\n1,a\n,"', "t.csv:3: a quote opens here"),
        ("T,N,M\nA1,1,2\n#4711,3,\n", "t.csv:3: '#4711' may be a value"),
        ("N,C\n#4711,2\n3,4\n", "t.csv:2: '#4711' may be a value or start a comment"),
    ],
)
def test_no_row_is_dropped_silently(text, message):
    with pytest.raises(FormatError, match=message):
        table.read(text.encode(), "t.csv")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('N,note\n1,"two\nlines"\n2,\n', [{"N": 1}, {"N": 2}]),
        ('N,C\n# 5,"6\n#later\n1,2\n', [{"N": 1, "C": 2}]),
        ('N,C\n"# a, b",\n#later,\n###,3\n"# 1",2\n', [{"N": "###", "C": 3}, {"N": "# 1", "C": 2}]),
        ("note,N\n#4711,1\nx,2\n", [{"N": 1}, {"N": 2}]),
        ('C,N\n"#4711",1\n', [{"C": "#4711", "N": 1}]),
    ],
)
def test_comments_are_distinguished_from_cells(text, rows):
    assert [row.plain() for row in table.read(text.encode(), "t.csv")] == rows


def test_the_error_for_utf16_with_no_bom_names_the_encoding():
    with pytest.raises(FormatError, match="UTF-16 with no BOM"):
        table.read(CLEAN.encode("utf-16-le"), "t.csv")
