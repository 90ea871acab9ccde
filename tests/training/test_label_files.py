import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verdictd.base.errors import UserError
from verdictd.training.label_files import read_labelled
from verdictd.training.label_names import STANDARD_LABELS

PLAIN = "url,label\nhttps://bücher.example/a,benign\nspins.example,gambling\n"
ROWS = [("https://bücher.example/a", "benign"), ("spins.example", "gambling")]


def read(tmp_path, content, **options):
    path = tmp_path / "labels"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_labelled(path, **options))


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.rstrip(),
        *(PLAIN.replace(",", separator) for separator in ("\t", ";", "|", ", ")),
        *(PLAIN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n", ",,\n", "\n,\n")),
        *(PLAIN.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        gzip.compress(PLAIN.encode(), mtime=0),
        gzip.compress(PLAIN.encode("utf-16"), mtime=0),
        *(
            title + PLAIN
            for title in ("URL labels\n\n", "sep=,\n", "Spring term,\n,\n", "# checked, benign\n")
        ),
        PLAIN.replace("url,label", " URL , Label ").replace("benign", " Benign"),
        PLAIN.replace("url,label", "Domain,Category"),
        PLAIN.replace("url,label", "# url,label"),
        PLAIN.replace("url,label\n", ""),
        PLAIN.replace("url,label\n", "").replace("\n", ",\n"),
        f"```\n{PLAIN}```\n",
        PLAIN.replace("spins", "url,label\n# a note\nspins"),
        'Label;Notes;URL\nbenign;"two\nlines; one cell";https://bücher.example/a\ngambling;;spins.example\n',
        "".join(json.dumps({"Label": label, "url": url, "id": None}) + "\r\n\n" for url, label in ROWS),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    assert [(row.text, row.label) for row in read(tmp_path, content)] == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN + "a.example,1\n", ":4: '1' is no label; use one of benign, phishing"),
        (PLAIN + "a.example,any\n", ":4: 'any' is no label"),
        (PLAIN + "a.example,Phising\n", ":4: 'phising' is no label; did you mean 'phishing'"),
        (PLAIN + "a.example,adlut\n", "did you mean 'adult'"),
        (PLAIN + "a.example,legitimate\n", "did you mean 'benign'"),
        (PLAIN + "a.example\n", ":4: the label is missing"),
        (PLAIN + "not a url,benign\n", ":4: not a URL"),
        (PLAIN + '"a.example,benign\nb.example,benign\n', ":4: a quote is left open"),
        ("label,url\nbenign,a.example/x,y\n", ":2: more than 2 cells"),
        (PLAIN.encode("cp1252"), ":2: the URL is not UTF-8"),
        ("page,verdict\na.example,benign\n", "no header that names"),
        ("a.example,bening\nb.example,benign\n", ":1: 'bening' is no label"),
        ('[{"url": "a.example", "label": "benign"}]', "one JSON list"),
        ('{"url": "a.example", "label": "benign"}\n{"url": ', ":2: not one JSON object"),
        ('"benign"}\n{"url": "a.example", "label": "benign"}', ":2: the lines above"),
        ('{"url": 5, "label": "benign"}', '"url" must be a string'),
        ('{"url": "a.example", "label": "benign"}\n7', ":2: expected an object"),
        (b"PK\x03\x04rest", "save the sheet as CSV"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-6], "damaged or cut off"),
        (gzip.compress(b"a" * 2**24, mtime=0), "limit of 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_what_is_uncertain_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("label", ["vaping", "gaming", "self-harm", "social media", "rätsel"])
@pytest.mark.parametrize("form", ["url,label\na.example,{}", "a.example,{}", "n,url,label\n#1,a.example,{}"])
def test_any_other_word_names_a_further_category(tmp_path, form, label):
    assert [(row.text, row.label) for row in read(tmp_path, form.format(label.title()))] == [
        ("a.example", label)
    ]


def test_rows_with_no_url_can_be_skipped(tmp_path):
    problems = []
    assert len(read(tmp_path, PLAIN + "not a url,benign\n", skipped=problems.append)) == 2
    assert problems == [f"{tmp_path}/labels:4: not a URL: 'not a url'"]


def test_optional_columns_and_line_numbers(tmp_path):
    (row,) = read(
        tmp_path, "title\nrank,Decision ID,url,label,site,source\n\n7,ab,w.a.example,adult,a.example,s\n"
    )
    assert (row.line, row.id, row.site, row.source, row.rank, row.time) == (
        4,
        "ab",
        "a.example",
        "s",
        "7",
        "",
    )


@given(
    rows=st.lists(st.tuples(st.text(",;|\"'#é =", max_size=8), st.sampled_from(STANDARD_LABELS)), max_size=5),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path, rows, separator, quoting):
    rows = [(f"a.example/{path}x", label) for path, label in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("url", "label"), *rows])
    assert [(row.text, row.label) for row in read(tmp_path, text.getvalue())] == rows


@given(
    start=st.sampled_from([b"", b"url,label\n", b"{", b"\x1f\x8b", b"\xff\xfe"]), rest=st.binary(max_size=60)
)
def test_any_bytes_give_rows_or_one_message(tmp_path, start, rest):
    try:
        assert all(row.label.isprintable() for row in read(tmp_path, start + rest))
    except UserError as error:
        message = str(error)
    else:
        return
    assert message.startswith(str(tmp_path))


def test_a_row_that_starts_with_a_number_sign_is_no_comment(tmp_path):
    rows = read(
        tmp_path, "ticket,url,label\n#1042,a.example,phishing\n# checked in May\n7,b.example,benign\n"
    )
    assert [row.text for row in rows] == ["a.example", "b.example"]


def test_a_stray_quote_merges_no_rows(tmp_path):
    with pytest.raises(UserError, match="a quote is left open"):
        read(tmp_path, 'url,label\n"a.example/x,adult\nb.example/y",benign\n')
