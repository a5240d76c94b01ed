"""Files as spreadsheets, R, pandas, GPS loggers and scanners write them."""

import numpy as np
import pandas as pd
import pytest

from tests.support.commands import piped, write

FIT = "--eps 2 --min-samples 2"


@pytest.fixture
def cluster(run):
    def cluster(text, options="", name="in.csv"):
        write(name, text)
        return run(f"cluster {name} {FIT} {options} {'' if '--json' in options else '-o -'}")

    return cluster


@pytest.fixture
def stream(run):
    def stream(text, options=""):
        with piped(text):
            return run(f"stream {FIT} {options}")

    return stream


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    "names",
    [
        ("Latitude (deg)", "Longitude (deg)", "Note"),
        ("GPS Latitude", "GPS Longitude", "id"),
        ("Start Lat", "Start Lon", "n"),
        ("Lat, N", "Lon, E", "Site"),
    ],
)
def test_names_of_several_words_do_not_choose_the_delimiter(cluster, stream, names, delimiter):
    frame = pd.DataFrame([[47.5, 8.5, "a b c"]] * 2 + [[47.6, 8.5, "d e f"]], columns=names)
    text = frame.to_csv(sep=delimiter, decimal="," if delimiter == ";" else ".", index=False)
    assert cluster(text, "--eps 100m").labels == [0, 0, -1]
    assert [record["cluster"] for record in stream(text, "--eps 100m").records] == [-1, 0, -1]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('"x" "y"\n"1" 0 0\n"2" 0 1\n"3" 9 9\n', ["", "x", "y"]),
        ('"x"\t"y"\n"4"\t0\t0\n"8"\t0\t1\n"20"\t9\t9\n', ["", "x", "y"]),
        ("x,y,\n0,0\n0,1\n9,9\n", ["x", "y", ""]),
        ("\ufeff\ufeffx,y\n0,0\n0,1\n9,9\n", ["x", "y"]),
        ("Origin,100,200\nn,x,y\na,0,0\nb,0,1\nc,9,9\n", ["n", "x", "y"]),
    ],
)
def test_headers(cluster, text, names):
    result = cluster(text)
    assert (result.labels, list(result.rows[0])[:-2]) == ([0, 0, -1], names)


def test_a_name_that_starts_like_a_comment_stays_whole(cluster):
    assert "% done" in cluster("% done,y\n0,0\n0,1\n", "--columns '% done,y'").rows[0]


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1,1\n\nx,y,z\n9,9,9\n9,9,9\n",
        "1,1\n5,5\nx,y\n9,9\n9,9\n",
        "a;1;1\nb;5;5\nn;x;y\nc;9;9\nd;9;9",
    ],
)
def test_rows_above_a_later_header_are_not_taken_for_titles(cluster, stream, text):
    assert cluster(text).refused("are above the header")
    assert cluster(text, "--header").labels == [0, 0]
    if not text.startswith("x"):
        assert stream(text).refused("are above the header")
        assert len(stream(text, "--header").records) == 2


@pytest.mark.parametrize("delimiter", "\t;|")
def test_part_of_a_number_is_not_taken_for_a_name(cluster, delimiter):
    text = "3,5 a b 0,5\n3,5 c d 1,5\n9,5 e f 3,5\n".replace(" ", delimiter)
    assert cluster(text, "--columns 3,0").labels == [0, 0, -1]


def test_a_first_row_of_blanks_is_kept(cluster, stream):
    text = "a,,\nb,0,0\nc,0,1\n"
    assert cluster(text, "--columns 1,2").labels == [None, 0, 0]
    assert len(stream(text, "--columns 1,2").records) == 3


def test_a_comment_that_could_be_a_row_is_told(cluster, stream):
    text = "id,x,y\n1,0,0\n#2,5,5\n3,0,1\n#4,5,5\n5,9,9\n"
    for result in (cluster(text), stream(text)):
        assert result.err.count("taken as comments") == result.err.count("Line 3 and") == 1


def test_a_first_headline_that_could_be_a_header_is_told(run):
    write("in.txt", "Volcano erupts\nLava flows, again\nA cake\n")
    line = "stories in.txt --text 0 --delimiter tab --embeddings e.npy -o -"
    for option, n_rows in (("", 2), ("--no-header", 3)):
        np.save("e.npy", np.eye(n_rows))
        result = run(f"{line} {option}")
        assert (len(result.rows), "taken as the header" in result.err) == (n_rows, not option)


@pytest.mark.parametrize("comment", ["", "# scanned 2025-01-01\n", "// units: m\n"])
def test_a_point_cloud_with_decimal_commas(cluster, comment):
    text = f"{comment}512,125 541,500 300,250\n512,375 541,500 300,250\n"
    assert cluster(text, name="in.xyz").refused("--delimiter comma or space")
    (centre,) = cluster(text, "--delimiter space --decimal comma --json", "in.xyz").facts["summary"]
    assert [centre[axis] for axis in "012"] == [512.25, 541.5, 300.25]


@pytest.mark.parametrize(
    ("names", "row"),
    [
        ("LATITUDE,N/S,LONGITUDE,E/W", "{0},{1},{0},{2}"),
        ("lat,lon,lat_dir,lon_dir", "{0},{0},{1},{2}"),
        ("GPSLatitudeRef,GPSLatitude,GPSLongitudeRef,GPSLongitude", "{1},{0},{2},{0}"),
    ],
)
def test_hemispheres_in_columns_of_their_own(cluster, stream, names, row):
    places = [(30, "N", "E"), (30, "S", "E"), (30, "N", "W"), (30, "S", "W"), (-30, "S", "W")]
    text = "\n".join([names, *(row.format(*place) for place in places)])
    angles = [at for at, cell in enumerate(row.split(",")) if cell == "{0}"]
    for options in ("--eps 1km", f"--eps 1km --lat {angles[0]} --lon {angles[1]}"):
        assert cluster(text, options).labels == [-1, -1, -1, 0, 0]
        assert [record["cluster"] for record in stream(text, options).records] == [-1] * 4 + [0]


def test_a_hemisphere_column_of_another_type_is_passed_over(run):
    pd.DataFrame({"lat": 1.0, "N/S": [1, 2], "lon": 1.0, "E/W": [[1], [2]]}).to_parquet("a.parquet")
    assert run(f"cluster a.parquet {FIT} --eps 1km -o -").labels == [0, 0]


@pytest.mark.parametrize("true", ["TRUE", "True", "true"])
def test_where_takes_any_spelling_of_true(cluster, true):
    text = f"x,y,ok\n0,0,{true}\n0,1,{true}\n0,0,FALSE\n"
    assert cluster(text, "--where 'ok == true'").labels == [0, 0, None]
    assert cluster(text, "--where 'ok != true'").labels == [None, None, -1]


@pytest.mark.parametrize("blank", ["NA", "nan", "#N/A"])
def test_blanks_among_numeric_groups(cluster, blank):
    text = f"x,y,g\n0,0,7\n0,0,7.0\n0,0,{blank}\n0,0,{blank}\n"
    assert cluster(text, "--by g").labels == [0, 0, None, None]


@pytest.mark.parametrize("name", ["minute", "Seconds", "sec_of_day"])
def test_minutes_or_seconds_of_the_day_are_not_taken_for_hhmm(cluster, name):
    text = f"x,y,day,{name}\n0,0,2025-03-14,120\n0,0,2025-03-14,1230\n"
    assert cluster(text, f"--time day,{name} --within 1h").refused("Write it as HH:MM")


@pytest.mark.parametrize(
    "text",
    [
        '{"x": [0, 9], "y": [0, 9]}',
        pd.DataFrame({"x": [0, 9], "y": 0}).to_json(indent=1),
        pd.DataFrame({"x": [0, 9], "y": 0}).to_json(orient="split"),
    ],
)
def test_json_by_columns_is_not_taken_for_one_row(cluster, text):
    assert cluster(text, name="in.json").refused("orient='records'")


@pytest.mark.parametrize("names", ["XLONG,XLAT", "declon,declat", "gpslng,gpslat"])
def test_twin_names_decide_which_is_latitude(run, names):
    write("in.csv", f"{names}\n10,60\n10.015,60\n")
    line = f"cluster in.csv --columns {names} --metric geo --eps 1km --min-samples 2 --json"
    assert run(line).facts["clusters"] == 1
