"""Documents, through litellm."""

import base64
import json
import zlib

import pytest

from strategraph import Agent, ConfigurationError, Document, Image, Message, Model
from strategraph.llm.library import litellm
from strategraph.log.excerpts import capped
from strategraph.log.exchanges import message_text
from strategraph.log.records import Codec
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel
from strategraph.tools.results import as_result
from strategraph.transcripts.parsing import read_content
from strategraph.transcripts.transcript import chat_message
from tests.support.agents import model_at
from tests.support.playback import Playback, Recorded
from tests.support.provider import Fail, Provider, Say

PAGE = b"<< /Type /Page /Parent 1 0 R >>\n"
BYTES = b"%PDF-1.4\n<< /Type /Pages >>\n" + PAGE * 3
DATA = base64.b64encode(BYTES).decode()
REPORT = Document.from_bytes(BYTES, "Q3: report.pdf")
PICTURE = Image.from_bytes(b"\x89PNG\r\n\x1a\n" + bytes(10))
URL = "https://example.com/pdf/1706.03762"
LEFT_OUT = "[The document Q3: report.pdf is left out"


def fetch() -> list:
    return ["Found.", REPORT]


def agent(model, **options):
    return Agent(model, [fetch], strategy=single_run(), **options)


async def first_request(name, *parts):
    with Playback([Recorded.of({"error": {"message": "Enough."}}, 403)]) as provider:
        keys = {"aws_region_name": "us-east-1"} if name.startswith("bedrock") else {}
        with pytest.raises(Exception, match="Enough"):
            await agent(Model(name, api_base=provider.url, api_key="key", retries=0, **keys)).run(
                Message.user("Read", *parts)
            )
    return json.dumps(provider.requests[0])


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
async def test_pdfs_from_the_user_and_from_tools_arrive_whole_and_named(protocol):
    with Provider([Say(calls=[("fetch", {})]), "Done."]) as provider:
        await agent(model_at(provider, protocol)).run(Message.user("Compare", REPORT))
    seen = provider.accepted[1]
    assert (json.dumps(seen.body).count(DATA), seen.text.count(REPORT.name), provider.invalid) == (2, 2, [])
    assert "picture" not in seen.text


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("gemini/gemini-3-flash-preview", '"application/pdf"'),
        ("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", '"format": "pdf"'),
        ("openai/responses/gpt-5.5", '"input_file"'),
        ("openrouter/openai/gpt-4.1", '"file_data"'),
    ],
)
async def test_other_protocols_get_their_own_form(name, form):
    body = await first_request(name, REPORT)
    assert (form in body, DATA in body, "image" in body) == (True, True, False)


async def test_a_url_is_passed_to_claude_and_fetched_for_openai(monkeypatch):
    async def fetched(url):
        return f"data:application/octet-stream;base64,{DATA}"

    handling = litellm.litellm_core_utils.prompt_templates.image_handling
    monkeypatch.setattr(handling, "async_convert_url_to_base64", fetched)
    assert f'{{"type": "url", "url": "{URL}"}}' in await first_request("anthropic/claude-sonnet-4-5", Document(URL))
    for name in ("openai/gpt-4.1", "openai/responses/gpt-5.5"):
        body = await first_request(name, Document(URL))
        assert (f"application/pdf;base64,{DATA}" in body, "file_id" in body) == (True, False)


@pytest.mark.parametrize("name", ["deepseek/deepseek-chat", "mistral/pixtral-12b-latest", "openai/gpt-3.5-turbo"])
async def test_a_note_stands_in_where_a_pdf_cannot_be_sent(name):
    body = await first_request(name, REPORT)
    assert (LEFT_OUT in body, DATA in body) == (True, False)


@pytest.mark.parametrize(
    ("refused", "wording"),
    [
        (DATA, "A maximum of 100 PDF pages may be provided."),
        (DATA, "Unknown part type: file"),
        (PICTURE.url, "This model does not support image input"),
    ],
)
async def test_a_refusal_costs_only_the_kind_that_was_refused(refused, wording):
    with Provider(lambda seen: Fail(400, wording) if refused in json.dumps(seen.body) else "Done.") as provider:
        await agent(model_at(provider)).run(Message.user("Compare", REPORT, PICTURE))
    body = json.dumps(provider.accepted[0].body)
    assert (DATA in body, LEFT_OUT in body, PICTURE.url in body) == (refused != DATA, refused == DATA, refused == DATA)


async def test_a_fallback_that_reads_pdfs_comes_before_a_note():
    with Provider(["Done."]) as provider:
        fallbacks = [model_at(provider, "anthropic")]
        model = Model("deepseek/deepseek-chat", api_base=provider.api_base("openai"), api_key="x", fallbacks=fallbacks)
        await agent(model).run(Message.user("Read", REPORT))
    assert [(seen.protocol, DATA in json.dumps(seen.body)) for seen in provider.requests] == [("anthropic", True)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_text_file_is_text_for_any_model(tmp_path, encoding):
    (path := tmp_path / "prices.csv").write_text("café,3", encoding=encoding)
    model, shown = ScriptedModel(["Done."]), '<document name="prices.csv">\ncafé,3\n</document>'
    await agent(model).run(Message.user("Add up", Document.from_file(path)))
    asked = model.requests[0].messages[-1]
    assert (asked.content, asked.images) == (f"Add up\n\n{shown}", ())
    result = as_result(None, Document.from_file(path))
    assert (result.content, result.images) == (shown, ())


async def test_documents_come_back_from_a_store(tmp_path):
    parts, store = (REPORT, Document(URL), PICTURE), str(tmp_path / "sessions.db")
    await agent(ScriptedModel(["Read."]), store=store).run(Message.user("Read", *parts), session="s")
    await agent(model := ScriptedModel(["Yes."]), store=store).run("Sure?", session="s")
    assert [message.images for message in model.requests[0].messages if message.images] == [parts]
    assert Codec().decode(json.loads(json.dumps(Codec().encode(parts)))) == parts


def test_an_exported_message_loads_back():
    message = Message.user("Read", REPORT, Document(URL, "paper.pdf"), PICTURE)
    assert read_content(chat_message(message)["content"], None) == ("Read", message.images)


def test_the_estimate_follows_the_pages():
    packed = b"%PDF-1.7\n<< /Type /ObjStm /Filter /FlateDecode >>\nstream\n" + zlib.compress(PAGE * 40) + b"\nendstream"
    sizes = [Message.user("", each).tokens // 1_500 for each in (REPORT, Document.from_bytes(packed))]
    assert sizes == [3, 40]


def test_what_stands_for_a_document_names_it():
    message = Message("tool", "Found.", images=(PICTURE, REPORT))
    short = capped(message, 2_000)
    assert (short.images, "and the document Q3: report.pdf left out" in short.content) == ((PICTURE,), True)
    assert message_text(message) == "Found.\n(a picture)\n(a document: Q3: report.pdf)"
    nested = as_result(None, {"file": REPORT}).content
    assert ("alone or in a flat list" in nested, DATA in nested) == (True, False)


@pytest.mark.slow
def test_a_pdf_from_an_mcp_server():
    types = pytest.importorskip("mcp.types")
    from strategraph.toolkits import mcp_tools

    resource = types.BlobResourceContents(uri="file:///a%20b.pdf", mime_type="application/pdf", blob=DATA)
    result = mcp_tools.as_result(
        types.CallToolResult(content=[types.EmbeddedResource(type="resource", resource=resource)])
    )
    assert result.images == (Document.from_bytes(BYTES, "a b.pdf"),)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: Document.from_file("missing.pdf"), "Cannot read the document missing.pdf"),
        (lambda: Document("a.pdf"), "Use Document.from_file"),
        (lambda: Document("https://example.com/a.csv"), "Only a PDF .* Download it"),
        (lambda: Document.from_bytes(b"PK\x03\x04\0\0", "a.docx"), "a.docx is neither .* Convert it"),
        (lambda: Document.from_bytes(b"<html>Not found", "a.pdf"), "does not begin as a PDF"),
        (lambda: Document.from_bytes(bytes(50_000_001), "a.pdf"), "larger than 50 MB. Split it"),
        (lambda: Document.from_bytes("text"), "takes bytes"),
    ],
)
def test_bad_input(make, said):
    with pytest.raises(ConfigurationError, match=said):
        make()
