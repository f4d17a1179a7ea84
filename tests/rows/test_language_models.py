import base64
import io
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from labelwright import LabelwrightError
from labelwright.classification.diagnostics import kinship_notes
from labelwright.core.items import fingerprint
from labelwright.core.ontology import ObjectClass
from labelwright.sources.rows.prompts import Prompt
from labelwright.store.replies import Replies, Spending
from labelwright.store.workspace import open_workspace

KEY = "sk-not-a-real-key"


def completion(content, finish="stop", usage=None, **message):
    usage = {"prompt_tokens": 100, "completion_tokens": 2} | (usage or {})
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    return 200, {}, {"choices": [choice], "usage": usage}


def refusal(status, message, code=None, **headers):
    return status, headers, {"error": {"message": message, "code": code}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append((body, self.headers["Authorization"]))
        script = self.server.script
        answer = script.pop(0) if script else self.server.reply(body["messages"][0]["content"])
        if answer == "hang":
            self.server.released.wait()
        if answer in ("hang", "drop"):
            return
        status, headers, content = answer
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *arguments):
        """Silent."""


@contextmanager
def serving():
    """Plays its `script`, and then answers with `reply`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.asked, mock.script, mock.released = [], [], threading.Event()
        mock.reply = lambda prompt: completion("Spam." if "win" in prompt else "ham")
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        mock.released.set()
        mock.shutdown()


@pytest.fixture
def server():
    with serving() as mock:
        yield mock


@pytest.fixture
def judge(project, settings, write, server, monkeypatch):
    """Labels 20 rows with the mock, under these settings."""
    monkeypatch.setattr("labelwright.sources.rows.endpoint._FIRST_WAIT", 0.001)
    table = write("rows.csv", "id,text", [(n, f"{('tea', 'win')[n % 2]} {n}") for n in range(20)])

    def run(path=table, **options):
        address = f"http://127.0.0.1:{server.server_port}/v1"
        source = {"name": "judge", "language_model": "m", "endpoint": address, "concurrency": 1}
        settings(json.dumps({"classes": ["ham", "spam"], "sources": [source | options]}))
        return project.label(path)

    return run


def test_replies_are_kept_and_the_prompt_is_in_the_fingerprint(project, judge, server):
    first = judge(concurrency=4)
    assert (first.computed, len(server.asked)) == (20, 40)
    assert project.labels()["label"].to_list() == ["ham", "spam"] * 10
    assert project.explain("1").votes[0]["detail"] == 'replied "Spam.", "Spam."'
    project.gc(0)
    assert (judge().cached, len(server.asked)) == (20, 40)
    other = judge(prompt="Is this spam? {text}")
    assert (other.computed, len(server.asked)) == (20, 80)
    assert other.sources[0]["fingerprint"] != first.sources[0]["fingerprint"]


def test_a_model_that_takes_the_first_option_abstains_and_is_reported(judge, server):
    server.reply = lambda prompt: completion(re.search(r"- (\w+)", prompt)[1])
    result = judge()
    assert result.states["unlabelled"] == 20
    assert result.sources[0]["bias"]["changed_with_order"]["estimate"] == 1
    assert "swayed by position: 100%" in " ".join(result.notes)


def test_a_model_that_gives_one_class_is_reported(judge, server):
    server.reply = lambda prompt: completion("spam")
    assert 'answered "spam" for all 20 rows.' in " ".join(judge().notes)


def test_an_unparsed_or_empty_reply_abstains_and_is_not_asked_again(judge, server):
    server.script = [completion("No idea"), completion(None)]
    result = judge(orders=1)
    assert (result.failed, result.states["unlabelled"]) == (0, 2)
    assert judge(orders=1).cached == 20


def test_passing_faults_are_retried(judge, server):
    slow_down = refusal(429, "slow down", retry_after_ms="1")
    server.script = [slow_down, refusal(503, "busy"), "drop", "hang", (200, {}, "<html>")]
    assert judge(orders=1, timeout=1, retries=5).computed == 20
    assert len(server.asked) == 25


def test_a_refused_row_fails_alone_and_is_tried_in_the_next_run(judge, server):
    server.script = [refusal(400, "too long")]
    result = judge(orders=1)
    assert result.failures == [{"id": "0", "source": "judge", "reason": "HTTP 400: too long"}]
    assert (judge(orders=1).computed, len(server.asked)) == (1, 21)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (refusal(401, f"Incorrect key {KEY}"), r"Incorrect key \[key\]. Check the key"),
        (refusal(429, "No credit", "insufficient_quota"), "account's credit"),
        (refusal(429, "Daily limit", retry_after="3600"), "again in 60 minutes"),
    ],
)
def test_a_lasting_fault_stops_the_asking(judge, server, monkeypatch, answer, message):
    monkeypatch.setenv("MY_KEY", KEY)
    server.reply = lambda prompt: answer
    with pytest.raises(LabelwrightError, match=message):
        judge(key_env="MY_KEY")
    assert len(server.asked) == 1


def test_a_key_is_sent_only_when_named_and_never_stored(project, judge, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    judge(orders=1)
    server.script = [refusal(400, f"bad {KEY}"), completion(f"ham {KEY}")]
    result = judge(key_env="OPENAI_API_KEY")
    assert [server.asked[at][1] for at in (0, -1)] == [None, f"Bearer {KEY}"]
    assert KEY not in repr(result) + repr([project.explain(row) for row in "01"])
    assert not any(KEY.encode() in p.read_bytes() for p in project.folder.rglob("*") if p.is_file())
    with pytest.raises(LabelwrightError) as error:
        judge(key_env=KEY)
    assert KEY not in str(error.value)


def test_the_cap_holds_across_threads_and_runs(project, judge, server):
    prices = {"input_price": 1000, "output_price": 1000, "orders": 1, "concurrency": 4}
    result = judge(max_spend=1, **prices)
    assert "`max_spend` of 1 is reached" in result.failures[0]["reason"]
    judge(max_spend=1, **prices)
    spent = project.status().spending["judge"]
    assert spent["cost"] == pytest.approx(0.102 * len(server.asked))
    assert 0 < spent["cost"] <= 1
    assert judge(max_requests=15, orders=1).failed == 5
    assert (judge(orders=1).failed, len(server.asked)) == (0, 20)


def test_a_server_that_may_charge_needs_a_cap(judge, server, monkeypatch):
    monkeypatch.setattr("labelwright.sources.rows.endpoint._LOOPBACK", ())
    with pytest.raises(LabelwrightError, match="may charge"):
        judge()
    with pytest.raises(LabelwrightError, match="unencrypted"):
        judge(max_requests=1, key_env="MY_KEY")
    assert not server.asked


UNFINISHED = "Let me see if this text is spam"


@pytest.mark.parametrize(
    "cut_off",
    [
        completion(UNFINISHED, "length"),
        completion(UNFINISHED, None, {"completion_tokens": 16}),
        completion("<think>" + UNFINISHED),
        completion("", "stop", reasoning=UNFINISHED),
        (200, {}, {"choices": [{"finish_reason": "length"}]}),
        refusal(400, "Could not finish because max_tokens or model output limit was reached."),
    ],
)
def test_a_model_that_reasons_is_given_room(project, judge, server, cut_off):
    server.script = [cut_off]
    server.reply = lambda p: completion("Spam or ham?</think>" + ("spam" if "win" in p else "ham"))
    assert judge(orders=1, concurrency=4).failed == 0
    assert project.labels()["label"].to_list() == ["ham", "spam"] * 10
    assert [body["max_tokens"] for body, _ in server.asked] == [16] + [4096] * 20


@pytest.mark.parametrize(("options", "requests"), [({}, 2), ({"max_tokens": 50}, 1)])
def test_a_model_that_never_finishes_fails_on_the_first_row(judge, server, options, requests):
    server.reply = lambda prompt: completion(UNFINISHED, "length")
    with pytest.raises(LabelwrightError, match="Raise `max_tokens`"):
        judge(concurrency=4, **options)
    assert len(server.asked) == requests


def test_a_later_cut_off_fails_its_row_and_only_that_is_asked_with_more_room(judge, server):
    server.script = [completion("ham"), completion("spam", "length")]
    assert judge(max_tokens=50).failed == 1
    assert (judge(max_tokens=500).failed, len(server.asked)) == (0, 41)


def test_defaults_that_the_server_refuses_are_changed(judge, server):
    server.script = [
        refusal(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        refusal(400, "'temperature' does not support 0 with this model."),
        completion("", "length"),
        refusal(400, "'max_tokens' or 'max_completion_tokens' is too large: 4096."),
    ]
    assert judge(orders=1, retries=0).failed == 0
    assert server.asked[4][0]["max_completion_tokens"] == 2048
    assert set(server.asked[-1][0]) == {"model", "messages", "max_completion_tokens"}
    server.reply = lambda prompt: refusal(400, "'temperature' does not support 0.5")
    with pytest.raises(LabelwrightError, match="Change `temperature` under `request`"):
        judge(request={"temperature": 0.5})


@pytest.mark.parametrize(
    "usage", [{"total_tokens": 1102}, {"completion_tokens_details": {"reasoning_tokens": 1000}}]
)
def test_the_cap_counts_reasoning_that_the_token_limit_does_not_bound(
    project, judge, server, usage
):
    server.reply = lambda prompt: completion("ham", usage=usage)
    for _ in range(3):
        judge(max_spend=1, input_price=100, output_price=100, orders=1, concurrency=8)
    cost = project.status().spending["judge"]["cost"]
    assert cost == pytest.approx(0.1102 * len(server.asked))
    assert 0.7 < cost <= 1


def test_two_local_servers_keep_their_own_replies(project, judge, server):
    judge(orders=1)
    with serving() as other:
        other.reply = lambda prompt: completion("ham" if "win" in prompt else "spam")
        judge(orders=1, endpoint=f"http://127.0.0.1:{other.server_port}/v1")
    assert project.labels()["label"].to_list() == ["spam", "ham"] * 10
    assert judge(orders=1, endpoint=f"http://localhost:{server.server_port}/v1").cached == 20


def test_replies_of_format_6_are_kept_unless_they_may_be_cut_off(project, judge, server):
    judge()
    identity = ["loopback", {"model": "m", "max_tokens": 16, "temperature": 0}]
    prompts = [body["messages"][0]["content"] for body, _ in server.asked]
    former = {fingerprint(identity, p): "Spam." if "win" in p else UNFINISHED for p in prompts}
    with open_workspace(project.folder, "write") as workspace:
        workspace.connection.execute("DELETE FROM replies")
        Replies(workspace.connection).put("judge", former, Spending())
    assert (judge().cached, len(server.asked)) == (10, 60)
    assert project.labels()["label"].to_list() == ["ham", "spam"] * 10
    assert judge().cached == 20


def test_crops_are_sent_and_an_edited_image_is_asked_again(project, judge, server, write):
    def by_colour(content):
        jpeg = base64.b64decode(content[0]["image_url"]["url"].partition(",")[2])
        return completion(
            "spam" if Image.open(io.BytesIO(jpeg)).getpixel((9, 9))[0] > 99 else "ham"
        )

    rows = [(1, "a.png", 0, 0, 20, 20), (2, "a.png", 20, 0, 40, 20), (3, "b.png", 0, 0, 9, 9)]
    table = write("crops.csv", "id,image,x0,y0,x1,y1", rows)
    picture, server.reply = Image.new("RGB", (40, 20), "blue"), by_colour
    for box, expected in (((0, 0, 20, 20), ["spam", "ham"]), ((20, 0, 40, 20), ["spam", "spam"])):
        picture.paste("red", box)
        picture.save(table.with_name("a.png"))
        assert judge(table, crop="x0,y0,x1,y1").failed == 1
        assert project.labels()["label"].to_list() == [*expected, None]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("**Spam**", 0),
        ("- not_spam", 1),
        ("It is not spam.", 1),
        ("The answer is: junk", 0),
        ("<think>spam?</think>news", 2),
        ("news\n\nIt is no spam", 2),
        ("spam or news", None),
        ("This isn't news", None),
        ("spammer", None),
        ("<think>spam", None),
        ("It could be spam.</think>\n\nnews", 2),
        ("spam</think>", None),
        ("[THINK]spam[/THINK]news", 2),
        ("<|channel|>analysis<|message|>spam", None),
        ("<|channel|>analysis<|message|>spam<|end|><|channel|>final<|message|>news", 2),
        ("It has no link, so hardly spam.\n\n**Answer:** news", 2),
        ("I have to see if this text is spam", None),
        ("Is it spam?", None),
        ("- spam\n- news", None),
    ],
)
def test_reading_a_reply(reply, expected):
    classes = [
        ObjectClass(name="spam", aliases="junk"),
        *map(ObjectClass.model_validate, ("not spam", "news")),
    ]
    assert Prompt(None, classes, ["text"], "judge").read(reply) == expected


def test_braces_in_a_row_stay_text():
    prompt = Prompt('{text} {"a": 1} {options}', [ObjectClass(name="x")], ["text", "id"], "judge")
    assert prompt.write({"text": "{options} {id}", "id": "7"}, 0) == '{options} {id} {"a": 1} - x'


def test_a_judge_of_the_students_family_is_warned_of():
    sources = [{"name": name, "family": None, "model": name} for name in ("qwen3:8b", "gpt-5")]
    (note,) = kinship_notes(sources, ["Qwen/Qwen3-Embedding-0.6B"])
    assert note.startswith("qwen3:8b and the student's")


def test_multi_label_rows_are_asked_about_class_by_class(project, settings, write, server):
    def reply(prompt):
        name, word = ("delay", "late") if "not delay" in prompt else ("staff", "rude")
        return completion(name if word in prompt else f"Not {name}.")

    server.reply, address = reply, f"http://127.0.0.1:{server.server_port}/v1"
    settings(f"sources: [{{language_model: mock, endpoint: '{address}'}}]")
    rows = write("rows.csv", "id,text", [(1, "late"), (2, "rude"), (3, "late and rude")])
    project.label(rows, classes="delay,staff", multi_label=True)
    assert project.dataset()["is_delay", "is_staff"].rows() == [(1, 0), (0, 1), (1, 1)]
