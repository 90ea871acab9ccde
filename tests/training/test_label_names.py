"""The layouts here are those of well-known public data sets, with made-up rows."""

import shlex

import pytest

from tests.support.daemon import verdictd
from tests.support.labelled import labelled_rows
from verdictd.base.errors import UserError
from verdictd.training.label_files import named_files, read_labelled
from verdictd.training.label_names import LabelMap

GOOD, BAD = "https://school.example/Maths?b=1&a=2", "http://lure.example/Sign-in"


def read(path, options=()):
    pairs = list(zip(options[::2], options[1::2], strict=True))
    maps, columns, lists = (
        [value for name, value in pairs if name == option]
        for option in ("--map-label", "--label-column", "--list")
    )
    label_map = LabelMap.of_options(maps, "".join(columns))
    return [
        (row.text, row.label)
        for file, label in named_files([path], lists)
        for row in read_labelled(file, label_map=label_map, label_of_all=label)
    ]


def offered(message, cue):
    (line,) = (line for line in message.splitlines() if cue in line)
    return shlex.split(line[line.index(": --") + 1 :])


def refusal(path, options=()):
    with pytest.raises(UserError) as error:
        read(path, options)
    return str(error.value)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "it's published.csv"


@pytest.mark.parametrize(
    "form",
    [
        "url,label\n{GOOD},{good}\n{BAD},{bad}\n",
        ",FILENAME,URL,Domain,Label\n0,1.txt,{GOOD},school.example,{good}\n1,2.txt,{BAD},lure.example,{bad}\n",
        "{GOOD},{good}\n{BAD},{bad}\n",
        '{{"url": "{GOOD}", "type": "{good}"}}\n{{"url": "{BAD}", "type": "{bad}"}}\n',
    ],
)
@pytest.mark.parametrize(
    ("good", "bad", "cue"),
    [
        ("0", "1", "If 0 is"),
        ("1", "0", "If 1 is"),
        ("1", "-1", "If 1 is"),
        ("No", "Yes", "If no is"),
        ("True", "False", "If true is"),
        ("good", "bad", "To say"),
        ("benign", "Malicious", "To say"),
        ("Not Phishing", "phishing", "To say"),
    ],
)
def test_the_option_in_the_error_reads_the_file(path, form, good, bad, cue):
    path.write_text(form.format(GOOD=GOOD, BAD=BAD, good=good, bad=bad))
    assert read(path, offered(refusal(path), cue)) == [(GOOD, "benign"), (BAD, "phishing")]


@pytest.mark.parametrize(
    "form",
    [
        "{}\n",
        '"{}"\n',
        "URL\n{}\n",
        "```csv\nurl\n{}\n```\n",
        "Reported in May\n\nurl\n{}\n",
        "phish_id,url,phish_detail_url,target\n7,{},http://lists.example/7,Other\n",
        '####\n# A dump\n# id,dateadded,url,threat\n"7","2027-01-01 10:00:00","{}","malware_download"\n',
        '{{"url": "{}"}}\n',
    ],
)
def test_a_file_of_urls_alone_is_given_its_label(path, form):
    path.write_text(form.format(url := BAD + "?To=a"))
    assert read(path, offered(refusal(path), "of one kind")) == [(url, "phishing")]


def test_a_ranking_is_a_list(path):
    path.write_text("".join(f"{rank},site{rank}.example\n" for rank in range(1, 30)))
    assert "--list" in refusal(path)
    assert [(row.rank, row.text) for row in read_labelled(path, label_of_all="benign")][1] == (
        "2",
        "site2.example",
    )


def test_no_entry_of_a_list_is_taken_for_a_title(path):
    path.write_text("a.example\nuri\n7,b.example\nc.example\n")
    skipped = []
    assert [row.text for row in read_labelled(path, skipped.append, label_of_all="adult")] == [
        "a.example",
        "c.example",
    ]
    assert len(skipped) == 2


def test_labels_under_another_heading(path):
    path.write_text(f"url,length_url,Site status\n{GOOD},37,legitimate\n{BAD},27,phishing\n")
    options = offered(refusal(path), "are under")
    options += offered(refusal(path, options), "To say")
    assert read(path, options) == [(GOOD, "benign"), (BAD, "phishing")]


def test_skipped_rows_are_counted_and_labels_are_mapped_once(path, capsys):
    path.write_text(f"url,type\n{GOOD},adult\n{BAD},benign\nno url,Defacement\na.example,\n")
    maps = "adult=benign", "benign=adult", "defacement=skip", "=skip", "spam=skip"
    assert read(path, [word for pair in maps for word in ("--map-label", pair)]) == [
        (GOOD, "benign"),
        (BAD, "adult"),
    ]
    assert "defacement=skip: 1, =skip: 1, spam=skip: 0" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--map-label 1", "takes one OLD=NEW"),
        ("--map-label 0=benign,1=phishing", "takes one OLD=NEW"),
        ("--map-label 1=benign --map-label 1=adult", "both 'benign' and 'adult'"),
        ("--map-label 1=phising", "--map-label: 'phising' is no label"),
        ("--list bad={}", "'bad' is no label"),
        ("--list adult={}", ":2: this row says 'benign', not 'adult'"),
    ],
)
def test_a_mistaken_option_is_refused(path, options, message):
    path.write_text(f"url,label\n{GOOD},benign\n")
    assert message in refusal(path, [word.format(path) for word in options.split()])


@pytest.mark.parametrize(
    "command",
    [
        "feedback --dry-run",
        "evaluate",
        "tune --min-recall 0.5",
        "models compare active active",
        "train --no-register --out out.safetensors --test held-out.csv",
    ],
)
def test_every_command_takes_the_options(tmp_path, command):
    rows = [f"{url},{1 if label == 'benign' else -1}\n" for url, label in labelled_rows(3, 20, 5)]
    (tmp_path / "a.csv").write_text("url,result\n" + "".join(rows))
    (tmp_path / "held-out.csv").write_text("url,result\nheld.example,1\n")
    (tmp_path / "b.csv").write_text("id,url\n,spins.example\n")
    options = "a.csv --label-column result --map-label 1=benign --map-label -1=phishing --list gambling=b.csv"
    done = verdictd(*command.split(), *options.split(), "--state", tmp_path / "state", cwd=tmp_path)
    assert "a.csv that --map-label met: 1=benign: 20, -1=phishing: 20" in done.stderr
    assert "no label" not in done.stderr
    assert "no header" not in done.stderr


@pytest.mark.parametrize(
    "form",
    [
        "url,length_url,status\n{bad}{GOOD},37,legitimate\n",
        "url,length_url,Outcome\n{bad}{GOOD},37,Safe\n",
        "url,length_url,label\n{bad}{GOOD},37,good\n",
        "page,length,finding\n{bad}{GOOD},37,benign\n",
        "{bad}{GOOD},37,not phishing\n",
        "url;verdict;note\n{BAD};bad;\n{GOOD};ok;\n",
        "url,is_phishing\n{BAD},1\n{GOOD},0\n",
        '{{"url": "{BAD}", "seen": "phishing"}}\n{{"url": "{GOOD}", "seen": "clean"}}\n',
    ],
)
def test_a_table_with_good_rows_is_no_list_of_bad_ones(path, form):
    path.write_text(form.format(GOOD=GOOD, BAD=BAD, bad=f"{BAD},27,phishing\n" * 200))
    with pytest.raises(UserError, match="not all 'phishing'"):
        list(read_labelled(path, print, label_of_all="phishing"))


def test_a_table_with_bad_rows_is_no_list_of_good_ones(path):
    path.write_text(f"url,status\n{GOOD},legitimate\n")
    assert read(path, ["--list", f"benign={path}"]) == [(GOOD, "benign")]
    path.write_text(f"url,status\n{GOOD},legitimate\n{BAD},phishing\n")
    assert "--label-column status" in refusal(path, ["--list", f"benign={path}"])


def test_the_column_of_labels_is_offered_first(path):
    path.write_text(f"url,phish_hints,Outcome,length\n{GOOD},0,legitimate,37\n{BAD},1,phishing,27\n")
    assert refusal(path).splitlines()[1].endswith("add: --label-column Outcome")


@pytest.mark.parametrize(
    "form",
    [
        "# id,url,url_status,threat\n1,{0},online,malware_download\n2,{0},offline,malware_download\n",
        "phish_id,url,verified,online,target\n1,{0},yes,yes,Other\n2,{0},yes,no,A Bank\n",
        "url,status,priority\n{0},OK,normal\n{0},timeout,high\n",
    ],
)
def test_other_columns_are_not_taken_for_labels(path, form):
    path.write_text(form.format(BAD))
    assert "--label-column" not in refusal(path)
    assert read(path, offered(refusal(path), "of one kind")) == [(BAD, "phishing")] * 2
