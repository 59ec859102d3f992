"""What the web UI shows of an object: Parquet, CSV and TSV, JSON, text, Markdown and images."""

import datetime
import gzip
import io
import random
import re
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.pages import visitor_of, within
from harness.serve import Serve

NUMBERED = pa.table({"id": range(300), "name": [f"row {number}" for number in range(300)]})
FIRST_ROWS = [["id", "name"], *([str(number), f"row {number}"] for number in range(100))]
PEOPLE = [["name", "city", "amount"], ["José", "Paris, FR", "1234,50"], ["Zoë", "Köln", "007"]]
COMMAS = 'name,city,amount\nJosé,"Paris, FR","1234,50"\nZoë,Köln,007\n'
SEMICOLONS = "name;city;amount\r\nJosé;Paris, FR;1234,50\r\nZoë;Köln;007\r\n"
TABS = SEMICOLONS.replace(";", "\t")


@pytest.fixture
def show(lake, repo):
    """Stores an object, and gives its page."""
    visitor = visitor_of(lake)

    def page(path, data, **query):
        repo.upload("main", path, data)
        return visitor.get(within(repo, "object"), path=path, **query)

    return page


def parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def lines(answer):
    return answer.html.texts("pre.lines code")


def test_parquet_of_each_writer_in_each_codec(show, tmp_path):
    for codec in ["uncompressed", "snappy", "gzip", "brotli", "lz4", "zstd"]:
        pl.DataFrame(NUMBERED).write_parquet(tmp_path / "polars", compression=codec)
        duckdb.from_arrow(NUMBERED).write_parquet(str(tmp_path / "duckdb"), compression=codec)
        (tmp_path / "arrow").write_bytes(parquet(NUMBERED, compression=codec.replace("uncompressed", "none")))
        for writer in ["polars", "duckdb", "arrow"]:
            answer = show("a.parquet", (tmp_path / writer).read_bytes())
            assert answer.grid == FIRST_ROWS, (writer, codec)
            assert "first 100 rows of 300" in answer.notes


def test_parquet_is_known_without_an_extension_and_read_across_row_groups(show):
    assert show("000000_0", parquet(NUMBERED, row_group_size=7)).grid == FIRST_ROWS


def test_parquet_types_and_values(show):
    instant = datetime.datetime(2026, 1, 2, 3, 4, 5)
    columns = {
        "uint64": (pa.array([2**64 - 1], pa.uint64()), "18446744073709551615"),
        "double": (pa.array([float("nan")]), "NaN"),
        "decimal(4, 2)": (pa.array([Decimal("-0.05")], pa.decimal128(4, 2)), "-0.05"),
        "date": (pa.array([instant.date()]), "2026-01-02"),
        "timestamp": (pa.array([instant]), "2026-01-02 03:04:05"),
        "timestamp (UTC)": (pa.array([1], pa.timestamp("ns", "UTC")), "1970-01-01 00:00:00.000000001Z"),
        "string": (pa.array(["<b>한</b>"]), "<b>한</b>"),
        "binary": (pa.array([b"\xff\0"]), "0xff00"),
        "uuid": (pa.array([uuid.UUID(int=5).bytes], pa.uuid()), str(uuid.UUID(int=5))),
        "null": (pa.nulls(1), "null"),
        "list<struct<a: int64>>": (pa.array([[{"a": 1}, None]]), '[{"a":1},null]'),
        "map<string, int32>": (pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int32())), '{"a":1}'),
    }
    data = parquet(pa.table({name: array for name, (array, _) in columns.items()}))
    assert show("a.parquet", data).grid == [list(columns), [shown for _, shown in columns.values()]]
    assert show("a.parquet", data, schema=1).html.texts("tbody code") == list(columns)


def test_a_wide_parquet_file_shows_its_first_columns_and_says_so(show):
    data = parquet(pa.table({f"c{number}": [number] for number in range(150)}))
    answer = show("a.parquet", data)
    assert answer.grid[1] == [str(number) for number in range(100)]
    assert "first 100 columns" in answer.notes
    assert len(show("a.parquet", data, schema=1).html.all("tbody tr")) == 150


def test_a_large_parquet_file_is_read_only_in_part(sandbox):
    server = Serve(sandbox)
    repo, visitor = server.lake.new_repository(), visitor_of(server.lake)
    numbers = pa.Array.from_buffers(pa.int64(), 4 << 20, [None, pa.py_buffer(random.Random(0).randbytes(32 << 20))])
    # In one row group, so that to read all of the first is not enough.
    data = parquet(pa.table({"n": numbers}), row_group_size=len(numbers), use_dictionary=False, compression="none")
    repo.upload("main", "a.parquet", data)

    def bytes_read():
        return int(re.findall(r"rchar: (\d+)", Path(f"/proc/{server.process.pid}/io").read_text())[0])

    before = bytes_read()
    answer = visitor.get(within(repo, "object"), path="a.parquet")
    after = bytes_read()
    assert answer.grid[1:] == [[str(number)] for number in numbers[:100].to_pylist()]
    assert after - before < len(data) / 8
    # The measure does see a whole read.
    assert visitor.get(within(repo, "raw"), ref="main", path="a.parquet").data == data
    assert bytes_read() - after >= len(data)


def test_a_damaged_parquet_file_still_has_a_page_that_says_so(show):
    data = parquet(NUMBERED)
    for damaged in [data[:-20], b"PAR1", b"a,b\n1,2\n3,4\n", data[:-8] + b"\xff\xff\xff\x7fPAR1"]:
        assert "There is no preview" in show("a.parquet", damaged).notes
    answer = show("a.parquet", data[:30] + b"\xff" * 200 + data[230:])
    assert answer.grid[:2] == [["id", "name"], ["?", "row 0"]]
    assert 'cannot be shown: the column "id" is damaged' in answer.notes


def test_one_odd_parquet_column_does_not_hide_the_others(show, tmp_path):
    duckdb.sql("select 1 id, interval 3 day span").write_parquet(str(tmp_path / "a"))
    assert show("a.parquet", (tmp_path / "a").read_bytes()).grid == [["id", "span"], ["1", "?"]]
    answer = show("a.parquet", parquet(pa.table([[1], [2], [3]], names=["a", "b", "a"])))
    assert answer.grid[1] == ["?", "2", "?"]
    assert "shares its name" in answer.notes


def test_nested_parquet_values_read_as_they_do_alone(show):
    members = pa.struct({"z": pa.float64(), "at": pa.timestamp("ns"), "raw": pa.binary(), "text": pa.string()})
    value = {"z": float("nan"), "at": 1, "raw": b"\xff", "text": "7"}
    shown = '{"z":NaN,"at":"1970-01-01 00:00:00.000000001","raw":"0xff","text":"7"}'
    columns = {
        "one": pa.array([value], members),
        "list": pa.array([[value]], pa.list_(members)),
        "map": pa.array([[(5, value)]], pa.map_(pa.int8(), members)),
    }
    assert show("a.parquet", parquet(pa.table(columns))).grid[1] == [shown, f"[{shown}]", f"{{5:{shown}}}"]


def test_markdown_that_is_nested_without_end_is_shown_as_text(show):
    for data in [b">" * 500_000, b"- " * 250_000 + b"a"]:
        answer = show("a.md", data)
        assert len(answer.data) < 100_000
        assert lines(answer)[0].startswith(data[:100].decode())


def test_a_change_of_line_ends_alone_is_called_that(lake, repo):
    repo.upload("main", "a.txt", b"a\nb\n")
    repo.commit("main")
    repo.upload("main", "a.txt", b"a\r\nb\r\n")
    answer = visitor_of(lake).get(within(repo, "diff"), left="main@", right="main$", path="a.txt")
    assert "only the ends of its lines differ" in answer.html.text


def test_delimited_text_as_people_save_it(show):
    for path, data in {
        "plain.csv": COMMAS.encode(),
        "marked.CSV": COMMAS.encode("utf-8-sig"),
        "old-mac.csv": COMMAS.replace("\n", "\r").encode(),
        "gaps.csv": COMMAS.replace("\n", "\n\n,,\n").encode(),
        "packed.csv.gz": gzip.compress(COMMAS.encode()),
        "european.csv": SEMICOLONS.encode("cp1252"),
        "stated.csv": f"sep=;\r\n{SEMICOLONS}".encode(),
        "pipes.csv": SEMICOLONS.replace(";", "|").encode(),
        "tabs.csv": TABS.encode(),
        "unicode.tsv": TABS.encode("utf-16"),
    }.items():
        assert show(path, data).grid == PEOPLE, path


def test_a_title_is_kept_above_the_grid_and_no_cell_of_an_uneven_row_is_lost(show):
    answer = show("a.csv", b'Report for May,,\n\na,b,c\n1,"two\nlines",3\n4,5\n6,7,8,9\n')
    assert answer.notes == "Report for May"
    assert answer.grid == [["a", "b", "c", ""], ["1", "two\nlines", "3", ""], ["4", "5", "", ""], ["6", "7", "8", "9"]]


def test_the_delimiter_can_be_chosen_and_the_source_seen(show):
    data = b"a;b,c\n1;2,3\n"
    assert show("a.csv", data).grid == [["a;b", "c"], ["1;2", "3"]]
    assert show("a.csv", data, delimiter="semicolon").grid == [["a", "b,c"], ["1", "2,3"]]
    assert lines(show("a.csv", data, source=1)) == ["a;b,c", "1;2,3"]


def test_a_long_text_shows_its_start_and_says_so(show):
    data = "".join(["id,name\n", *(f"{number},row {number}\n" for number in range(60_000))]).encode()
    answer = show("a.csv", data)
    assert answer.grid == FIRST_ROWS
    assert "first 100 rows" in answer.notes
    answer = show("a.log", data)
    assert lines(answer) == data.decode().splitlines()[:2000]
    assert "only its start" in answer.notes


def test_json_keeps_its_order_and_its_digits_and_is_text_if_it_is_invalid(show):
    answer = show("a.json", b'{"z":12345678901234567890.10,"a":["<b>\\"",{}]}')
    assert lines(answer) == ["{", '  "z": 12345678901234567890.10,', '  "a": [', '    "<b>\\"",', "    {}", "  ]", "}"]
    assert lines(show("a.jsonl", b"[1]\n2\n")) == ["[", "  1", "]", "2"]
    assert lines(show("a.json", b"{'a': 1}")) == ["{'a': 1}"]


def test_markdown_keeps_html_as_text_and_leads_only_to_the_web_and_the_repository(show, repo):
    source = """# Title

<script>alert(1)</script>

<img src=x onerror=alert(1)> [run](javascript:alert(1)) [data](data:text/html,x) [web](https://a.test/)
[near](../b.csv) ![far](https://a.test/pixel.png) ![chart](c.png)
"""
    (prose,) = show("docs/a.md", source.encode()).html.all("article.prose")
    here = f"/ui/repositories/{repo.name}"
    assert {element.tag for element in prose.all("")} == {"h1", "pre", "code", "p", "a", "img"}
    assert "<script>alert(1)</script>" in prose.text
    links = ["https://a.test/", f"{here}/object?ref=main&path=b.csv", "https://a.test/pixel.png"]
    assert [link["href"] for link in prose.all("a")] == links
    assert [image["src"] for image in prose.all("img")] == [f"{here}/raw?ref=main&path=docs/c.png"]


def test_a_small_file_cannot_make_a_huge_page(show):
    for path, data in {
        "links.md": b"[a]: https://a.test/" + b"x" * 100_000 + b"\n\n" + b"[a] " * 5000,
        "deep.json": b"[" * 100_000 + b"]" * 100_000,
        "wide.csv": b"," * 100_000 + b"x\n" + b"1\n" * 1000,
        "packed.txt.gz": gzip.compress(b"a" * (20 << 20), 1),
    }.items():
        assert len(show(path, data).data) < 5 << 20, path


def test_an_image_is_served_as_one_whatever_type_it_was_stored_with(lake, show):
    data = b"\x89PNG\r\n\x1a\n\0"
    (image,) = show("a b.PNG", data).html.all("figure img")
    answer = visitor_of(lake).send("GET", image["src"])
    assert (answer.headers["Content-Type"], answer.data) == ("image/png", data)


def test_what_has_no_preview_says_why(show):
    assert "it is empty" in show("a.csv", b"").notes
    assert "it is not text" in show("a.csv", b"PK\3\4\0\0").notes
