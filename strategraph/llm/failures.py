"""Reading a provider's error: is it an overflow, is it worth retrying, and what to tell the user."""

import email.utils
import random
import re
import time
from collections.abc import Sequence
from typing import Any

from strategraph._secrets import without_secrets
from strategraph._text import one_line
from strategraph.errors import ContextOverflowError, ModelError

_OVERFLOW = re.compile(
    r"exceeds? (the )?(available )?context (window|limit|size)|maximum (context|prompt) length"
    r"|too large for model with|exceeded model token limit|range of input length"
    r"|longer than the maximum model length|context length of only|reduce the length of the messages"
    r"|request[_ ]too[_ ]large|context size has been exceeded|context[_ ]length[_ ]exceeded"
    r"|(prompt|input) is too long|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
# The idea behind them: the window or the input, and a word for too much. A rate limit can sound the same.
_WINDOW = re.compile(
    r"(?i)context[ _-]?(length|window|size|limit)|\b(prompt|inputs?|messages|conversation)\b.{0,80}\btokens?\b"
    r"|\bprompt exceeds|too many tokens|total (text bytes|message size)"
)
_TOO_MUCH = re.compile(
    r"(?i)exceed|(?<!must be )(?<!should be )(longer|larger|greater|more) than"
    r"|too (long|large|big|many)|is only|not fit|overflow|tokens`? must be <"
)
_ABOUT = {
    "signature": re.compile(r"(?i)signature.{0,40}thinking|thinking.{0,80}(signature|modified)|different conversation"),
    "roles": re.compile(
        r"(?i)roles must alternate|unexpected role 'system'|system (message|role).{0,30}(first|beginning)"
    ),
    "schema": re.compile(r"(?i)response_format|json_schema|output_format|output_config|schema"),
    "forced tool": re.compile(r"(?i)tool[_ ]choice"),
    "picture": re.compile(r"(?i)(?<![a-z-])(image|picture|media.type)|fetch content"),
    "document": re.compile(
        r"(?i)\b(pdf|documents?)\b|file_(data|id|url)|input_file|\.file\b|['\"`]file['\"`]|type\W{1,3}file\b"
        r"|(invalid|unsupported|uploaded) file|file (type|content|input)|unsupported content|content.{0,20}be a string"
    ),
    "fetching": re.compile(r"(?i)(fetch|download)\w* (the )?(content|file|image from)"),
    "size": re.compile(r"(?i)exceed|too.(large|big)|size|dimensions"),
    "no vision": re.compile(
        r"(?i)(image|vision)[\w ]{0,20} (is|are) (not|only) supported|not support (image|vision|multi-?modal)"
        r"|not a multi-?modal|content.{0,20}be a string|unknown variant .image_url"
    ),
}
_PICTURE_COUNT = re.compile(r"(?i)(?:at most|up to|maximum of|more than) (\d+) (?:image|picture)")
_URL = re.compile(r"https?://\S+")
_HEAVY_PICTURES = 500_000
_RETRIES = 4
_LONGEST_WAIT, _PATIENCE = 120.0, 600.0
_STATED_LIMIT = re.compile(
    r"(?:maximum (?:context|prompt|model) length (?:is|of)|context length (?:of|is) only|context window of"
    r"|model token limit:|context size \(|tokens allowed \(|should be \[1,|model with|\): Limit|\d (?:tokens )?>)"
    r"\s*(\d[\d,]*)",
    re.IGNORECASE,
)
# Gemini words a limit for each minute as OpenAI words spent credit. Its details tell them apart (recorded).
_OUT_OF_CREDIT = re.compile(
    r"(?i)insufficient_quota|credits? (balance|are depleted)|insufficient (balance|credits)"
    r"|all available credits|spending (limit|cap)"
)
_QUOTA = re.compile(r"(?i)exceeded your current quota")
_PASSING = re.compile(r"(?i)RESOURCE_EXHAUSTED|retryDelay|retry in|per.?minute")
_DAILY = re.compile(r"PerDay|(?i:per.day|daily)")
_WAIT_IN_TEXT = re.compile(
    r"""(?i)(?:retryDelay\W+|(?:try again|retry) (?:in|after) )((?:[\d.]+ ?(?:ms|h|m|s)[a-z]*)+)"""
)
_NO_CREDENTIALS = re.compile(r"missing .{0,30}(key|credentials)|api_key client option must be set", re.IGNORECASE)
_FILTERED = re.compile(r"content[ _]?(policy|filter|management policy)", re.IGNORECASE)
_WRAPPERS = re.compile(r"^(?:(?:litellm\.)?\w+(?:Error|Exception|Timeout)(?::| -) *)+")
_KEY = re.compile(r"\b(sk-|AIza|gsk_|xai-|hf_)[\w*-]{8,}|(?<=[?&]key=)[^&\s]+|(?<=://)[^/\s@]+(?=@)")


def _status(error: BaseException) -> int | None:
    status = getattr(error, "status_code", None)
    return int(status) if str(status).isdigit() else None  # type: ignore[arg-type]


def _words(error: BaseException) -> str:
    """With its code, and without links to documentation, whose addresses are full of telling words."""
    return f"{_URL.sub('', str(error))} {getattr(error, 'code', None) or ''}"


def is_overflow(error: BaseException) -> bool:
    if re.search("please wait", str(error), re.IGNORECASE) and _status(error) == 429:
        return False
    named = type(error).__name__ == "ContextWindowExceededError"
    text = _words(error)
    in_other_words = _status(error) in (400, 422, 500) and _WINDOW.search(text) and _TOO_MUCH.search(text)
    return named or _status(error) == 413 or bool(_OVERFLOW.search(text) or in_other_words)


def is_about(what: str, error: BaseException) -> bool:
    """Whether the provider refused the request for this. llama.cpp answers two such refusals with a 500."""
    refused = _status(error) in (400, 404, 413, 415, 422) or (_status(error) == 500 and what in ("roles", "no vision"))
    return refused and bool(_ABOUT[what].search(_words(error)))


def is_about_pictures(error: BaseException, their_bytes: int) -> bool:
    if _status(error) == 413:
        return their_bytes > _HEAVY_PICTURES
    about = is_about("picture", error) or is_about("no vision", error)
    return about and not _has_another_cause(error)


def is_about_documents(error: BaseException, urls: Sequence[str]) -> bool:
    if _status(error) == 413:
        return sum(map(len, urls)) > _HEAVY_PICTURES
    fetched = is_about("fetching", error) and not all(url.startswith("data:") for url in urls)
    about = fetched or is_about("document", error)
    return about and not _has_another_cause(error)


def _has_another_cause(error: BaseException) -> bool:
    """An overflow or a content filter may mention a picture or a document too."""
    return is_overflow(error) or bool(_FILTERED.search(_words(error)))


def most_pictures(error: BaseException) -> int | None:
    """How many pictures a request may hold, if the error says."""
    stated = _PICTURE_COUNT.search(str(error))
    return int(stated[1]) if stated else 0 if is_about("no vision", error) else None


def refused_call(error: BaseException) -> dict[str, Any] | None:
    """The body of Groq's `tool_use_failed`. In a stream, litellm trips over it and raises something else (recorded)."""
    bodies = (
        getattr(each, "body", None) for each in (error, error.__context__, getattr(error, "original_exception", None))
    )
    return next((body for body in bodies if isinstance(body, dict) and body.get("code") == "tool_use_failed"), None)


def is_spent(error: BaseException) -> bool:
    """Out of credit, or of a quota that will not be back soon. Gemini names a short wait for a daily one too."""
    text = _words(error)
    daily = _status(error) == 429 and _DAILY.search(text) and ("PerDay" in text or retry_after(error) is None)
    return bool(_OUT_OF_CREDIT.search(text) or daily or (_QUOTA.search(text) and not _PASSING.search(text)))


def is_transient(error: BaseException) -> bool:
    status = _status(error)
    if status is None or is_overflow(error):
        return isinstance(error, ConnectionError | TimeoutError)
    if is_spent(error) or _NO_CREDENTIALS.search(str(error)):
        return False
    return status in (408, 409, 429) or status >= 500


def retry_after(error: BaseException) -> float | None:
    """The seconds that the provider asked us to wait, if it did."""
    found = getattr(error, "litellm_response_headers", None) or {}
    headers = {name.lower(): value for name, value in found.items()}
    try:
        if "retry-after-ms" in headers:
            return max(0.0, float(headers["retry-after-ms"]) / 1000)
        wait = headers["retry-after"]
        if re.fullmatch(r"[\d.]+", wait):
            return float(wait)
        return max(0.0, email.utils.parsedate_to_datetime(wait).timestamp() - time.time())
    except (KeyError, ValueError):
        said = _WAIT_IN_TEXT.search(str(error))
        parts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|milli|h|m|s)", said[1].lower()) if said else []
        units = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3_600}
        return sum(float(number) * units[unit] for number, unit in parts) if parts else None


class Retrying:
    """How long one call waits after each failure, and when it gives up."""

    def __init__(self, retries: int | None, patient: bool) -> None:
        self._retries = _RETRIES if retries is None else retries
        self._patient = patient and retries is None
        self._failures = self._rate_limits = self._timeouts = 0
        self._waited = 0.0

    def wait_after(self, error: BaseException) -> float | None:
        """None means that there is no further try."""
        if not is_transient(error):
            return None
        rate_limit = _status(error) == 429
        # With no hint, four waits must add up to more than the minute for which most limits are counted.
        usual = min(5 * 2**self._rate_limits, 60) if rate_limit else min(0.5 * 2**self._failures, 30)
        wait = usual + random.uniform(0, 0.5) if (asked := retry_after(error)) is None else asked
        self._rate_limits += rate_limit
        if rate_limit and self._patient:
            self._waited += max(wait, 5)  # Or a server that always says "now" would be asked for ever.
            return wait if self._waited <= _PATIENCE else None
        self._failures += 1
        self._timeouts += isinstance(error, TimeoutError)  # Each is a long wait, so only the first gets another try.
        return wait if self._failures <= self._retries and self._timeouts < 2 and wait <= _LONGEST_WAIT else None


def overflow_error(model: str, detail: str, window: int | None, sent: bool) -> ContextOverflowError:
    error = ContextOverflowError(
        f"The request does not fit the context window of {model} ({detail}). Use the strategy "
        "single_run_with_history_compression(), or add an edge with on_error=ContextOverflowError "
        "that leads to a Compress node.",
        window,
        sent,
    )
    error.model, error.detail = model, detail
    return error


def explain(error: BaseException, model: str, key_variable: str, secret: str | None) -> ModelError:
    """One sentence with the cause and the remedy, and no key in it."""
    text = without_secrets(str(error), secret or "")
    said = one_line(_KEY.sub("***", _WRAPPERS.sub("", text.split("Traceback (most")[0])), 400).rstrip(".")
    status = _status(error)
    if is_overflow(error):
        limit = _STATED_LIMIT.search(text)
        window = int(limit[1].replace(",", "")) if limit else None
        return overflow_error(model, f"the provider said: {said}", window or None, sent=True)
    if _NO_CREDENTIALS.search(text):
        return missing_key(model, key_variable)
    if status == 401:
        return ModelError(f"The key for {model} was refused ({said}); check {key_variable} or api_key=.")
    if status == 404:
        return ModelError(f"The provider does not know {model} ({said}); check the name and any api_base.")
    if re.search(r"connection error|cannot connect|connection refused", text, re.IGNORECASE):
        return ModelError(f"Could not reach {model} ({said}); check the network and any api_base.")
    if is_spent(error):
        return ModelError(f"The credit or the quota for {model} is used up ({said}); add some, or set fallbacks=.")
    if isinstance(error, TimeoutError):
        return ModelError(f"{model} timed out ({said}); try again later, or give a slow model a higher timeout=.")
    if is_transient(error):
        return ModelError(f"{model} kept failing ({said}); try again later, or set retries= or fallbacks=.")
    failure = ModelError(f"The request to {model} failed: {said}.")
    if status in (400, 422):
        failure.rejected = "content" if _FILTERED.search(f"{error!r} {getattr(error, 'code', '')}") else "request"
    return failure


def missing_key(model: str, key_variable: str) -> ModelError:
    return ModelError(
        f"There is no API key for {model}: set {key_variable}, or pass api_key= to Model. A .env file is not read "
        "unless you load it, with dotenv.load_dotenv() or `uv run --env-file .env`."
    )
