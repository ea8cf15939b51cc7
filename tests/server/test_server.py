"""`petjoint review` without a browser."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest
from review_scene import AFFINE, BLADDER, CAPSULE, FWHM_MM, NODE, ball, make_scan, read_rows

import petjoint
from petjoint.model.edits import Edit, Edits
from petjoint.server.app import Shelf, review_app
from petjoint.server.rebasing import rebased

REPORT, EDITS = "/key/P01/report.html", "/key/P01/edits"
STRUCK, NAMED = Edit("exclude", [BLADDER]), Edit("name", [NODE], "Node")


def change(*edits, confirmed=False):
    after = Edits(edits, confirmed=confirmed)
    return {"before": json.dumps(Edits().as_record()), "after": json.dumps(after.as_record())}


@pytest.fixture(scope="module")
def result():
    return petjoint.run(make_scan(), FWHM_MM, exclude=petjoint.Image(ball(CAPSULE, 28), AFFINE))


@pytest.fixture
def folder(result, tmp_path):
    result.save(tmp_path / "P01")
    return tmp_path / "P01"


@pytest.fixture
def client_of():
    shelves = []

    def client(folder):
        shelves.append(Shelf(folder))
        return review_app(shelves[-1], "key").test_client()

    yield client
    for shelf in shelves:
        shelf.close()


def test_requests_from_elsewhere_and_for_other_files_are_refused(client_of, folder):
    shutil.copytree(folder, folder.parent / "P02")
    client, before = client_of(folder), sorted(folder.iterdir())

    answers = {
        "no token": client.get("/"),
        "another token": client.post("/kez/P01/edits", json=change(STRUCK)),
        "another host": client.get(REPORT, headers={"Host": "clinic.example"}),
        "another origin": client.post(EDITS, json=change(STRUCK), headers={"Origin": "http://localhost:1"}),
        "a form": client.post(EDITS, data=change(STRUCK)),
        "another scan": client.get("/key/P02/report.html"),
        "the folder above": client.get("/key/../report.html"),
        "another file": client.get("/key/P01/scan.nii.gz"),
        "no edits": client.post(EDITS, json={"before": "{}", "after": "[1]"}),
        "too much": client.post(EDITS, json={"before": " " * 4_000_000}),
    }

    assert [answer.status_code for answer in answers.values()] == [
        403,
        403,
        400,
        403,
        415,
        404,
        404,
        404,
        400,
        413,
    ]
    assert sorted(folder.iterdir()) == before


def test_a_folder_without_a_result_is_refused(command, tmp_path):
    status, _, refusal = command("review", tmp_path, "--no-browser")

    assert status == 1
    assert "holds no result" in refusal


def test_a_killed_server_has_saved_its_edit_and_the_next_brings_the_files_up_to_date(client_of, folder):
    arguments = [sys.executable, "-m", "petjoint", "review", folder, "--no-browser"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            listening = [each.laddr for each in psutil.Process(server.pid).net_connections()]
            assert listening == [("127.0.0.1", urlsplit(address).port)]
            content = json.dumps(change(STRUCK, confirmed=True)).encode()
            request = Request(f"{address}P01/edits", content, {"Content-Type": "application/json"})
            build_opener(ProxyHandler({})).open(request).close()
        finally:
            server.kill()

    client_of(folder).post("/key/P01/files")

    reasons = [row["reason"] for row in read_rows(folder / "excluded.csv")]
    assert reasons == ["excluded in review", "in an excluded region"]
    record = json.loads((folder / "run.json").read_text())
    assert record["reviewed"]
    assert {"scan", "edits", "exclude"} <= record["provenance"]["checksums"].keys()


def test_a_table_that_was_changed_by_hand_stays_and_so_does_the_edit(client_of, folder):
    with (folder / "lesions.csv").open("a") as table:
        table.write("my note\n")
    client = client_of(folder)

    client.post(EDITS, json=change(NAMED))

    assert "changes by hand" in client.post("/key/P01/files").text
    assert "my note" in (folder / "lesions.csv").read_text()
    assert "Node" in (folder / "edits.json").read_text()


def test_a_dynamic_result_keeps_its_files_and_says_how_to_update_them(client_of, result, tmp_path):
    folder = tmp_path / "P01"
    replace(result, of_sum=result).save(folder)
    client, table = client_of(folder), (folder / "lesions.csv").read_bytes()

    answer = client.post(EDITS, json=change(STRUCK)).json
    client.post("/key/P01/files")

    assert "--edits edits.json" in answer["report"]["served"]["notice"]
    assert (folder / "lesions.csv").read_bytes() == table


def test_a_result_of_version_1_opens_with_its_review_and_is_left_as_it_is(client_of, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored/format-1/result", tmp_path / "P01")
    before, client = (folder / "run.json").read_bytes(), client_of(folder)

    page = client.get(REPORT).text
    assert client.post("/key/P01/files").status_code == 200

    assert f'id="count">{len(read_rows(folder / "lesions.csv"))}<' in page
    assert "excluded in review" in page
    assert (folder / "run.json").read_bytes() == before


@pytest.mark.parametrize(
    ("before", "after", "current", "joined"),
    [
        ("a", "ab", "ac", "acb"),
        ("ab", "b", "abc", "bc"),
        ("a", "abc", "ab", "abc"),
        ("ab", "aba", "abc", "abca"),
    ],
    ids=["both add", "one removes", "a part was saved already", "one repeats an edit"],
)
def test_a_change_is_joined_to_a_review_that_has_moved_on(before, after, current, joined):
    assert "".join(rebased(before, after, current)) == joined
