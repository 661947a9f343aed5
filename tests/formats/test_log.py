import csv
import io
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pomdp_gym.formats import ModelFileError
from pomdp_gym.formats.log import read_log

CLEAN = """unit,step,action,observation,reward
pump 2,0,,bas,
pump 2,1,wait,bas,1.5
pump 2,2,réparer,,-1200
pump 10,1,wait,très fort,0
"""
HISTORIES = [
    ("pump 2", [(None, "bas", None), ("wait", "bas", 1.5), ("réparer", None, -1200)]),
    ("pump 10", [("wait", "très fort", 0)]),
]
HEADER, *ROWS = CLEAN.splitlines()
SEMICOLONS = CLEAN.replace(",", ";").replace("1.5", "1,5")


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "log.csv"

    def save_and_read(text, **titles):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_log(path, **titles)

    return save_and_read


def cells(column):
    return [None if code < 0 else column.values[code] for code in column.codes]


def histories(log):
    rewards = [] if log.reward is None else [[None if np.isnan(r) else r for r in log.reward]]
    rows = list(zip(*map(cells, (log.action, *log.observations)), *rewards, strict=True))
    spans = zip(log.units, log.offsets, log.offsets[1:], strict=False)
    return [(unit, rows[first:end]) for unit, first, end in spans]


def noted(*notes):
    return "\n".join(map(",".join, zip([HEADER, *ROWS], ["note", *notes], strict=True)))


SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "thousands": SEMICOLONS.replace("-1200", "-1.200,00 €"),
    "accounts": CLEAN.replace("-1200", '"($1,200)"'),
    "tabs, UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "cp1252": SEMICOLONS.encode("cp1252"),
    "title": "Actions, by unit;;\n;;\n# action;observation\n" + SEMICOLONS,
    "titles": CLEAN.replace(HEADER, "Unit ID,STEP #,Action taken, Observed ,Reward (€)"),
    "empty rows": CLEAN.replace("\n", ",,\n\n,,,,\n"),
    "comments": CLEAN + "# checked, twice\n#done\n",
    "repeated header": CLEAN.replace("pump 10", HEADER.upper() + "\npump 10"),
    "newest first": "\n".join([HEADER, *ROWS[::-1]]),
    "interleaved": "\n".join([HEADER, ROWS[1], ROWS[3], ROWS[2], ROWS[0]]),
    "letter case": CLEAN.replace("pump 2,2", "PUMP 2,2"),
    "NA": CLEAN.replace(",0,,bas,", ",0,NA,bas,NA").replace(",,-", ",n/a,-"),
    "rows to come": CLEAN + "pump 2,3,,,\npump 2,,,,\n",
    "totals": CLEAN + "Total,,,,-1198.5\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "cost": CLEAN.replace("reward", "cost").replace("1.5", "-1.5").replace("-1200", "1200"),
    "open quote": noted("", '"very faint', "", ""),
    "open quote and inches": noted("", '"very faint', "", 'a 5"'),
    "ditto marks": noted("checked", '"', '"', "").replace("pump 2,2", '",2'),
    "note of several lines": noted("", '"loud,\n\nor, well, so, so, so"', "", ""),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_log_is_read_however_it_was_saved(log, form):
    assert histories(log(SAVED[form])) == HISTORIES


@given(
    st.lists(st.tuples(*[st.text('ab ",;=é', min_size=2).map("x{}x".format)] * 3), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_text_that_a_csv_writer_quotes_comes_back(log, rows, delimiter, quoting):
    rows = [tuple(f"{cell}{at}" for cell in row) for at, row in enumerate(rows)]
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting)
    writer.writerows([("action", "obs 1", "obs 2"), *rows])
    assert histories(log(text.getvalue())) == [("", rows)]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y%m%d", "%Y-%m-%dT%H:%M:%S+02:00"),
        *("%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%y", "%d/%m/%y", "%d-%b-%y", "%A, %B %d, %Y"),
    ],
)
def test_dates_give_the_order(log, form):
    days = [datetime(2023, 11, 20, 9) + timedelta(9 * at) for at in range(12)]
    rows = [f"{day:{form}};{at};x" for at, day in enumerate(days)]
    found = log("\n".join(["date;action;observation", *np.random.default_rng(0).permutation(rows)]))
    assert cells(found.action) == list(map(str, range(12)))
    assert found.notes == ("the rows were put in the order of 'date'",)


@pytest.mark.parametrize(
    ("titles", "times", "order"),
    [
        ("date", ["03/01/2024", "02/01/2024", "01/01/2024"], "210"),
        ("date", ["2024-01-01", "2024-01-01", "2024-01-02"], "012"),
        ("date;time", ["2 May 2024;9:00", "1 May 2024;1:30 pm", "2 May 2024;08:00"], "120"),
        ("date;step", ["01/02/2024;2", "02/01/2024;1", "02/01/2024;10"], "102"),
        ("time", ["10,5", "9", "10,25"], "120"),
        ("time", ["12:00", "11:30", "9:15"], "210"),
        ("year;month", ["2024;Jan", "2023;Dec", "2024;Feb"], "102"),
        ("step;done", ["1;0", "2;1", "1;0"], "012"),
    ],
)
def test_other_columns_give_the_order(log, titles, times, order):
    rows = [f"{time};{at};x" for at, time in enumerate(times)]
    assert cells(log("\n".join([f"{titles};action;obs", *rows])).action) == list(order)


def test_a_first_cell_may_span_lines_or_open_a_quotation(log):
    found = log('unit,action,obs\n"A\nB",go,x\nC,go,x\n"D,go,y\nE",go,y')
    assert found.units == ("A B", "C", "D", 'E"')


@given(st.lists(st.tuples(st.integers(0, 150), st.sampled_from([*',;"#\n:/-9 ', "", "date"]))))
def test_a_damaged_log_is_read_or_refused_clearly(log, edits):
    text = list(CLEAN)
    for at, piece in edits:
        text[at % len(text)] = piece
    with suppress(ModelFileError):
        found = log("".join(text))
        assert len(found.action.codes) == len(set(found.lines)) == found.offsets[-1]


def test_an_ending_starts_a_new_history(log):
    found = log("unit,action,obs,ended\nA,go,1,no\nB,go,1,\nA,go,2,YES\nA,,3,\nA,go,1,0")
    assert (found.units, found.offsets.tolist()) == (("A", "A", "B"), [0, 2, 4, 5])
    assert (found.lines.tolist(), found.ended.tolist()) == ([2, 4, 5, 6, 3], [0, 1, 0, 0, 0])


def test_columns_can_be_given_their_roles(log):
    found = log(
        "Pump,No.,by,action,Heat (°C),time,obs_noise\nP,2,Al,go,1,4,a\nP,1,Bo,stop,2,5,b",
        observations=["heat", "Time"],
        ignore="by",
        unit="pump",
        order="No.",
    )
    assert histories(found) == [("P", [("stop", "2", "5", "b"), ("go", "1", "4", "a")])]


def test_only_spellings_of_one_name_are_merged(log):
    names = ["A", "A-", "+", "-", "1-2", "12", "12,0", "12", "Not sure", "not-sure", "not-sure"]
    found = log("action;obs\n" + "\n".join(f"none;{name}" for name in names))
    assert found.observations[0].values == ("12", "+", "-", "1-2", "A", "A-", "not-sure")
    assert found.notes == ("read '12.0' as '12', 'Not sure' as 'not-sure'",)


def test_a_unit_may_look_like_a_comment_or_a_blank(log):
    found = log("unit,action,obs\n#1,a,x\n# 2,a,x\nNA,a,x\n007,a,x\n7,a,x")
    assert set(found.units) == {"#1", "# 2", "NA", "007", "7"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("action,obs,heat\na,x,1", "line 1: unknown column 'heat'; give --observation 'heat'"),
        ("action,obs,\na,x,1", "unknown column 'column 3'"),
        ("action,heat\na,x", "no column `observation`; name each"),
        ("action,obs,cost,Reward\na,x,1,1", "'cost' and 'Reward' mean the same"),
        ("date,action,obs\n01/02/2024,a,x\n02/01/2024,a,x", "line 2: the date '01/02/2024' is amb"),
        ("date,action,obs\n13/02/2024,a,x\n02/13/2024,a,x", "line 3: '02/13/2024' is no number"),
        ("date,action,obs\n24-01-31,a,x\n24-02-01,a,x", "the date '24-01-31' is ambiguous"),
        ("date,action,obs\n2024-02-30,a,x", "line 2: '2024-02-30' is no number"),
        ("date,action,obs\n2 May,a,x\n2 May,b,x\n1 May,a,x", "line 3: .*same 'date' as line 2"),
        ("time,action,obs\n22:00,a,x\n23:00,a,x\n1:00,a,x", "line 3: .*may have started again"),
        ("step,action,obs\n1,a,x\n1,b,x", "line 3: .*same 'step' as line 2"),
        ("step,action,obs\n1,a,x\n,b,x", "line 3: 'step' is empty"),
        ("unit,action,obs\nA,a,x\n,b,x", "line 3: 'unit' is empty"),
        ("action,obs\na,x\n,x", "line 3: this row has no action"),
        ("action,obs,reward\na,x,1,5", "line 2: this row has more cells"),
        ("action;obs;reward\na;x;1.200", "line 2: '1.200' could be 1.2 or 1200"),
        ("action,obs,reward\na,x,1\na,x,much", "line 3: expected a number"),
        ("action,obs,reward\na,x,1\na,x,", "line 3: 'reward' is empty; write 0"),
        ("action,obs,done\na,x,oiled", "line 2: 'done' must be 1 or 0"),
        ("a,x\nb,y", "expected a header"),
        ("", "expected a header"),
    ],
)
def test_what_is_unclear_is_refused_by_its_line(log, text, message):
    with pytest.raises(ModelFileError, match=message):
        log(text)
