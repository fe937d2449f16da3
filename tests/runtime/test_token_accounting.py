import pytest

from benchmarks.token_accounting import relative_errors
from strategraph import Agent, Image, Message
from strategraph.compression import SlidingWindow, text_tokens
from strategraph.log.history import Meter
from strategraph.strategies import single_run_with_history_compression
from tests.support.agents import events_of, model_at
from tests.support.compressing import give
from tests.support.provider import Provider, Say


def test_the_next_recorded_count_is_predicted_within_five_percent(transcripts):
    errors = list(relative_errors(transcripts / "mini-swe-agent"))
    assert len(errors) > 600
    assert sum(error <= 0.05 for error in errors) / len(errors) >= 0.95


@pytest.mark.parametrize(
    "text",
    [
        "The quick brown fox jumps over the lazy dog, and then it rests for a while. ",
        "設定ファイルを読み込んで、エラーが発生した場合はログに記録します。",
        "Файл настроек не найден, проверьте путь и повторите попытку. ",
        "def total(items):\n    return sum(item.price * 1.19 for item in items)\n",
        "3f2a9c1e-7b4d-4e8a-9f60-1c2d3e4f5a6b\n",
    ],
    ids=["english", "japanese", "russian", "code", "ids"],
)
def test_the_estimate_is_near_a_real_tokenizer_in_any_script(text):
    import litellm

    assert text_tokens(text * 20) == pytest.approx(len(litellm.encoding.encode(text * 20)), rel=0.3)


def test_a_picture_is_not_counted_by_its_bytes():
    assert Message.user("", Image.from_bytes(bytes(4 * 2**20))).tokens < 2_000


def test_a_count_that_cannot_be_true_is_ignored():
    meter = Meter()
    meter.observe("model", reported=10, raw=5_000)
    assert meter.tokens(6_000) == 6_000


@pytest.mark.slow
@pytest.mark.parametrize("text", ["plain words here ", "日本語の文です。"])
async def test_the_measure_follows_the_provider_across_compressions(text):
    measured = []

    def trigger(history):
        measured.append(history.tokens)
        return history.tokens > 6_000

    with Provider([*[Say(calls=[("give", {"text": text, "times": 100})])] * 25, "Done."]) as provider:
        strategy = single_run_with_history_compression(trigger, SlidingWindow())
        result = await Agent(model_at(provider), [give], strategy=strategy).run("go")
    after = iter([compression["after"]["tokens"] for compression in events_of(result, "compression")])
    predicted = [next(after) if tokens > 6_000 else tokens for tokens in measured]
    assert predicted != measured
    assert predicted[4:] == pytest.approx([seen.tokens for seen in provider.accepted[4:]], rel=0.05)
