"""A log gives the same episodes however it was saved."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from poise.errors import InputError
from poise.plants import open_task
from poise.store.logs import read_logs

NAMES = ["Time", "Temp (°C)", "Heater"]
SECONDS = 2.0 * np.arange(30)
TEMPERATURE = 995.25 + 0.5 * np.arange(30)
HEATER = 100.0 * (np.arange(30) % 7 < 3)
STAMPS = pd.Timestamp("2024-03-04 23:59:30") + pd.to_timedelta(SECONDS, "s")
CLEAN = pd.DataFrame(dict(zip(NAMES, [SECONDS, TEMPERATURE, HEATER], strict=True)))
CSV = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)
POSITIONS = {"sensors.y.column": 2, "actuators.u.column": 3, "log.time": 1}
LONG = CLEAN.melt("Time", var_name="Tag", value_name="Value")


def task(**overrides):
    data = {
        "interval": 2,
        "sensors": {"y": {"target": 1000, "tolerance": 1, "column": NAMES[1]}},
        "actuators": {"u": {"levels": [0, 100], "column": NAMES[2]}},
        "log": {"time": NAMES[0]},
    }
    return open_task(data, overrides)


def read(folder, content, **overrides):
    path = folder / "log.csv"
    saved = content if isinstance(content, bytes) else content.encode()
    path.write_bytes(saved)
    logs = read_logs(task(**overrides), path)
    assert path.read_bytes() == saved
    return logs


def assert_clean(logs):
    (episode,) = logs.episodes
    np.testing.assert_allclose(episode.readings[:, 0], TEMPERATURE)
    np.testing.assert_array_equal(episode.commands[:, 0], HEATER[:-1])
    assert not episode.from_rest
    assert "bad" not in logs.summary


def text(frame=CLEAN, **columns):
    return frame.assign(**columns).to_csv(index=False)


FORMS = {
    "clean": CSV,
    "decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "three decimals": CLEAN.to_csv(index=False, sep=";", decimal=",", float_format="%.3f"),
    "thousands": text(**{NAMES[1]: [f"{value:,.2f}" for value in TEMPERATURE]}),
    "tabs": CSV.replace(",", "\t"),
    "blanks": CLEAN.to_string(index=False),
    "blanks and decimal commas": CLEAN.to_string(index=False, decimal=","),
    "blanks and dates": CLEAN.assign(Time=STAMPS).to_string(index=False),
    "savetxt": "# " + CSV.replace(",", " "),
    "serial monitor": "".join(f"12:00:01.250 -> {line}\n" for line in CSV.splitlines()),
    "BOM": CSV.encode("utf-8-sig"),
    "UTF-16": CSV.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CSV.encode("cp1252"),
    "UTF-8 that Windows-1252 could read too": text(Note="−1"),
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "titles": 'Oven 3, "Heater" test\nExported,2024-03-05\n\n' + CSV,
    "units": f"Time,Temp,Heater\ns,°C,%\n{BODY}",
    "case and padding": f" TIME , temp (°c), heater \n{BODY}",
    "blank rows": CSV.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "totals": CSV + "Total,30000,1400\n",
    "unused columns": text(Note="a; b", Count=1),
    "true and false": text(Heater=HEATER > 0),
    "on and off": text(Heater=np.where(HEATER > 0, "ON", "Off")),
    "epoch seconds": text(Time=1.7e9 + SECONDS),
    "epoch milliseconds": text(Time=(1.7e12 + 1000 * SECONDS).astype(int)),
    "milliseconds": text(Time=1000 * SECONDS),
    "minutes": text(Time=SECONDS / 60).replace("Time", "Time [min]"),
    "spreadsheet days": text(Time=45355.5 + SECONDS / 86400),
    "ISO": text(Time=STAMPS.strftime("%Y-%m-%dT%H:%M:%S+01:00")),
    "day first": text(Time=STAMPS.strftime("%d/%m/%Y %H:%M:%S")),
    "month first": text(Time=STAMPS.strftime("%m/%d/%y %I:%M:%S %p")),
    "month names": text(Time=STAMPS.strftime("%d-%b-%Y %H:%M:%S.%f")),
    "clock past midnight": text(Time=STAMPS.strftime("%H:%M:%S")),
    "jitter": text(Time=SECONDS + np.random.default_rng(0).uniform(-0.6, 0.6, 30)),
    "a drifting clock": text(Time=SECONDS * 1.02),
    "coarse stamps": text(Time=(SECONDS + 4) // 10 * 10),
    "stamps in bursts": text(Time=np.where(SECONDS < 58, SECONDS // 6 * 6 + SECONDS % 6 / 99, 58)),
    "a row twice": text(CLEAN.iloc[sorted([*range(30), 7])]),
    "every row twice": text(CLEAN.iloc[sorted([*range(30)] * 2)]),
    "newest first": text(CLEAN.iloc[::-1]),
    "shuffled": text(CLEAN.sample(frac=1, random_state=0)),
    "long by tag": text(LONG),
    "long, other tags first": text(pd.concat([LONG.assign(Tag="Fan")] * 6 + [LONG])),
    "long by time": text(LONG.sort_values("Time"), Quality="Good"),
    "long, a moment apart": text(LONG, Time=LONG.Time + 0.01 * (LONG.Tag == "Heater")),
    "long, changes only": text(LONG[LONG.Value.diff() != 0]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_result(tmp_path, form):
    assert_clean(read(tmp_path, FORMS[form]))


@pytest.mark.parametrize(
    "content",
    [BODY, CSV, "Oven 3\n" + BODY.replace(",", "   "), BODY.replace(",", ";").replace(".", ",")],
    ids=["no header", "header", "blanks", "decimal commas"],
)
def test_columns_by_position(tmp_path, content):
    assert_clean(read(tmp_path, content, **POSITIONS))


def test_date_and_time_in_two_columns(tmp_path):
    content = text(Date=STAMPS.strftime("%d.%m.%Y"), Time=STAMPS.strftime("%H:%M:%S"))
    assert_clean(read(tmp_path, content, **{"log.time": ["Date", "Time"]}))


def test_dates_whose_order_is_in_doubt_name_the_key(tmp_path):
    clocks = pd.to_datetime(SECONDS, unit="s").strftime(" %H:%M:%S")
    content = text(Time=np.where(SECONDS < 30, "02/07/2024", "05/03/2024") + clocks)
    with pytest.raises(InputError, match=r"02/07/2024.*log\.day_first"):
        read(tmp_path, content)
    assert read(tmp_path, content, **{"log.day_first": True}).transitions == 28


def test_a_comma_in_doubt_names_the_key(tmp_path):
    content = text(Time=SECONDS.astype(int), Heater=HEATER.astype(int), **{NAMES[1]: "1,250"})
    with pytest.raises(InputError, match=r"row 2 has '1,250'.*log\.decimal"):
        read(tmp_path, content)
    assert read(tmp_path, content, **{"log.decimal": "."}).episodes[0].readings[0, 0] == 1250


def test_a_workbook_is_searched_for_the_columns(tmp_path):
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        pd.DataFrame({"About": ["Oven 3"]}).to_excel(book, sheet_name="Cover")
        CLEAN.assign(Time=STAMPS).to_excel(book, sheet_name="Data", startrow=3, startcol=1)
    assert_clean(read_logs(task(), tmp_path / "log.xlsx"))


@pytest.mark.parametrize("form", ["vectors", "struct", "matrix"])
def test_matlab_files(tmp_path, form):
    vectors = {"t": SECONDS, "y": TEMPERATURE[:, None], "u": HEATER[:-1], "Ts": 2, "name": "oven"}
    forms = {"vectors": vectors, "struct": {"data": vectors}, "matrix": {"m": CLEAN.to_numpy()}}
    savemat(tmp_path / "log.mat", forms[form])
    names = {"sensors.y.column": None, "actuators.u.column": None, "log.time": "t"}
    assert_clean(read_logs(task(**POSITIONS if form == "matrix" else names), tmp_path / "log.mat"))


def test_data_frames_and_dicts():
    frame = CLEAN.copy()
    assert_clean(read_logs(task(), frame))
    assert frame.equals(CLEAN)
    assert_clean(read_logs(task(), CLEAN.assign(Time=STAMPS).set_index("Time")))
    assert_clean(read_logs(task(), LONG))
    assert_clean(read_logs(task(**POSITIONS), pd.DataFrame(CLEAN.to_numpy())))
    assert_clean(read_logs(task(log=None), {NAMES[1]: TEMPERATURE, NAMES[2]: HEATER[:-1]}))


REFUSED = {
    "missing column": (CSV.replace("Heater", "Heatr"), r"Did you mean 'Heatr'.*'Time', 'Temp \("),
    "missing tag": (text(LONG).replace("Heater", "Fan"), r"no tag 'Heater'.*'Fan'"),
    "two alike": (text(HEATER=1).replace("Heater", "heater"), "columns 3 and 4 both match"),
    "no header": (BODY, "3 columns and no header"),
    "no rows": (HEADER, "no rows of data"),
    "empty": ("", "empty"),
    "binary": (bytes(range(256)) * 9, "not text"),
    "words": (text(Heater="high"), "row 2 has 'high' in column 'Heater'"),
    "a format": (text(Heater=np.where(HEATER > 0, "(100)", "0")), r"row 2 has '\(100\)'"),
    "no time": (text(Time="soon"), "row 2 has 'soon'.*no time"),
    "slow": (text(Time=SECONDS * 5), "10 s apart.*`interval`"),
    "bare decimal commas": (f"{HEADER}\n" + BODY.replace(".", ","), "decimal commas"),
    "open quote": (CSV + '60,"1010,0\n', "quote"),
    "one row": (text(CLEAN[:1]), "No two usable rows"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, case):
    content, message = REFUSED[case]
    with pytest.raises(InputError, match=message) as refusal:
        read(tmp_path, content)
    assert "log.csv" in str(refusal.value)


@pytest.mark.parametrize("name", ["log.xlsx", "log.mat", "absent.csv"])
def test_a_file_that_cannot_be_opened(tmp_path, name):
    if name != "absent.csv":
        (tmp_path / name).write_text(CSV, "utf-8")
    with pytest.raises(InputError, match=name):
        read_logs(task(), tmp_path / name)
