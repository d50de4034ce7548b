"""Finding the curl examples in descriptions and docs."""

import pytest

from backport_validators.checks.serving.examples.finder import find_examples
from backport_validators.services.messages import Request
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Tree

URL = "http://localhost:8000/v1/x"
JSON = Request("/v1/x", "POST", json={"a": "it's"})
GET = Request("/v1/x", "GET")
BODY = '{"a": "it\'s"}'
ESCAPED = '"{\\"a\\": \\"it\'s\\"}"'


def form(fields, **files):
    return Request("/v1/x", "POST", form=fields, files=files, multipart=True)


@pytest.fixture
def find(repo):
    (repo.path.parent / "outside.json").write_text(BODY)
    (repo.path / "link.json").symlink_to("../outside.json")
    repo.git("add", "link.json")
    repo.commit("Inputs", {"body.json": BODY, "docs/a.wav": b"RIFF", "lfs.png": "version https://git-lfs.github.com"})
    return lambda text, changed=(): find_examples(Tree(Git(repo.path), repo.head), {"#7": text}, changed)


def test_what_people_write(find, monkeypatch):
    monkeypatch.setenv("PORT", "1/ours")
    for text, request in {
        f"```bash\r\n$ curl -sS -XPOST {URL} \\ \r\n>   -d '{{\"a\": \"it'\\''s\"}}' -o out | jq .\r\n```": JSON,
        f"It's so: `curl {URL}`, isn't it?": GET,
        f'id=$(curl --max-time 5 "{URL}" --json {ESCAPED} 2>/dev/null | jq -r .id)': JSON,
        f"curl {URL} -d @- <<'EOF' | jq\n{BODY}\nEOF\n": JSON,
        f'A="it\'s"\ncat > r.json <<EOF\n{{"a": "$A"}}\nEOF\ncurl {URL} --data-binary @r.json': JSON,
        f'curl {URL} -d "$(cat <<EOF\n{BODY}\nEOF\n)"': JSON,
        f'B=$(cat <<-EOF\n{BODY}\n\tEOF\n)\ncurl {URL} -d "$B"': JSON,
        f"cat <<EOF | curl {URL} -d @-\n{BODY}\nEOF": JSON,
        f"echo {ESCAPED} |\n  curl {URL} -d @-": JSON,
        f'curl {URL} --data-raw $\'{{"a": "it\\\'s"}}\'': JSON,
        f"curl -s -D >(grep id >&2) {URL} -d @./body.json": JSON,
        f"curl {URL} -d @- < body.json > out.json": JSON,
        f'curl {URL} -d "{{\\"model\\": \\"$MODEL\\", \\"a\\": \\"it\'s\\"}}"': JSON,
        "curl $BASE_URL/v1/x -H 'Authorization: Bearer k' -H 'Host: a.com' -H \"X-A: $SECRET\"": GET,
        "curl http://0.0.0.0:${PORT:-8000}/v1/x  # it's up": GET,
        "curl localhost:$PORT/v1/x": GET,
        "curl http://<host>:<port>/v1/x": GET,
        'export API="${API:-http://127.0.0.1:80/v1}"\nif curl -f "$API/x"; then': GET,
        f"curl -G {URL}?a=1&b=2 --data-urlencode 'q=a b'": Request("/v1/x?a=1&b=2&q=a%20b", "GET"),
        f"curl {URL} -H 'Accept: text/plain' -d a=1 -d b=2": Request(
            "/v1/x", "POST", form={"a": "1", "b": "2"}, headers={"Accept": "text/plain"}
        ),
        f"cmd=(\n  curl {URL}\n  -F 'a=b; c'\n  --form 'd=\"e\"'\n)": form({"a": "b; c", "d": "e"}),
        f"curl {URL} --form-string a=@b -F 'f=@docs/a.wav;type=audio/wav'": form({"a": "@b"}, f="docs/a.wav"),
        f"curl {URL} -F i=@/path/to/a.png -F i=@lfs.png -F mask=@$1": form({}, i=("64x64",) * 2, mask="64x64"),
    }.items():
        examples, left_out = find(text)
        assert ([example.request for example in examples], left_out) == ([request], []), text


def test_what_is_left_out_and_why(find):
    for arguments, reason in {
        f"-X DELETE {URL}": "it is a DELETE",
        f"-T body.json {URL}": "it is a PUT",
        "-X POST localhost/v1/load_lora_adapter": "looks administrative",
        "localhost/startProfile": "looks administrative",
        "localhost/%73leep": "looks administrative",
        f"{URL}/$id": "needs a value for $id",
        f"{URL}/{{id}}": "needs a value for {id}",
        f'{URL} -F "a=$HOME"': "needs a value for $HOME",
        f'{URL} -d "$(jq -n . | tr a b)"': "needs a value for $(tr ...)",
        f"""{URL} -d '{{"a": [{{"url": "https://example.com/a.png"}}]}}'""": "might fetch https://example.com/a.png",
        f"""{URL} -F 'a={{"url": "file:\\/\\/\\/a.png"}}'""": "might fetch file:///a.png",
        f"{URL}?u=http%3A//example.com": "might fetch http://example.com",
        f"{URL} -F lora=/data/lora": "might read /data/lora",
        f"{URL} -d @../outside.json": "has no file ../outside.json",
        f"{URL} -d @link.json": "has no file link.json",
        f"{URL} -F f=@link.json": "has no file link.json",
        f"{URL} -d '{{\"a\": ...}}'": "not valid JSON",
        f"{URL} -d '{{": "never closed",
        f"{URL} -H 'A: é'": "plain ASCII",
    }.items():
        examples, (sentence,) = find(f"\ncurl {arguments}")
        assert examples == []
        assert sentence.startswith("The example at #7, line 2, is left out, because ")
        assert reason in sentence


def test_other_hosts_and_prose_are_passed_over_silently(find):
    hosts = ["example.com", "localhost.example.com", "localhost:80@example.com", "$REGION.example.com", "10.0.0.1"]
    text = "".join(f"curl https://{host}/v1/x\n" for host in hosts)
    text += f"API=https://example.com\ncurl $API/v1/x\n# curl {URL}\ncurl isn't installed\nA={'$(' * 2000}"

    assert find(text) == ([], [])


def test_an_image_that_is_encoded_by_a_command_is_made_up(find):
    (example,), _ = find(f'I=$(base64 a.jpg)\ncurl {URL} -d "{{\\"url\\": \\"data:image/jpeg;base64,$I\\"}}"')

    assert example.request.json["url"].startswith("data:image/png;base64,iVBOR")


def test_order_names_duplicates_and_files(repo, find):
    files = {
        "README.md": f"\ufeffcurl localhost/readme\n\ncurl -s {URL} -d a=1\n",
        "docs/z.rst": "Send::\n\n    curl localhost/changed -F f=@a.wav\n",
        "examples/run.sh": "curl localhost/script\n",
        "ci/deploy.sh": "curl localhost/ci\n",
    }
    repo.commit("Docs", files)

    examples, _ = find(f"curl {URL} -d a=1\ncurl {URL} -d a=2", ["docs/z.rst"])

    names = ["#7: POST /v1/x", "#7: POST /v1/x (2)", "docs/z.rst:3", "README.md:1", "examples/run.sh:1"]
    assert [example.name for example in examples] == names
    assert (examples[2].request.files, examples[2].files) == ({"f": "docs/a.wav"}, {"docs/a.wav": b"RIFF"})
