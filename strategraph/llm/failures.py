"""Reading a provider's error: is it an overflow, is it worth retrying, and what to tell the user."""

import email.utils
import re
import time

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
_STATED_LIMIT = re.compile(
    r"(?:maximum (?:context|prompt|model) length (?:is|of)|context length of only|context window of"
    r"|model token limit:|context size \(|tokens allowed \(|should be \[1,|model with|\): Limit|\d (?:tokens )?>)"
    r"\s*(\d[\d,]*)",
    re.IGNORECASE,
)
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|exceeded your current quota", re.IGNORECASE)
_NO_CREDENTIALS = re.compile(r"missing .{0,30}(key|credentials)|api_key client option must be set", re.IGNORECASE)
_FILTERED = re.compile(r"content[ _]?(policy|filter|management policy)", re.IGNORECASE)
_WRAPPERS = re.compile(r"^(?:(?:litellm\.)?\w+(?:Error|Exception|Timeout)(?::| -) *)+")
_KEY = re.compile(r"\b(sk-|AIza|gsk_|xai-|hf_)[\w*-]{8,}|(?<=[?&]key=)[^&\s]+|(?<=://)[^/\s@]+(?=@)")


def _status(error: BaseException) -> int | None:
    status = getattr(error, "status_code", None)
    return int(status) if str(status).isdigit() else None  # type: ignore[arg-type]


def is_overflow(error: BaseException) -> bool:
    if re.search("please wait", str(error), re.IGNORECASE) and _status(error) == 429:
        return False
    named = type(error).__name__ == "ContextWindowExceededError"
    return named or _status(error) == 413 or bool(_OVERFLOW.search(str(error)))


def is_transient(error: BaseException) -> bool:
    status = _status(error)
    if status is None or is_overflow(error):
        return isinstance(error, ConnectionError | TimeoutError)
    if _OUT_OF_CREDIT.search(str(error)) or _NO_CREDENTIALS.search(str(error)):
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
        return None


def overflow_error(model: str, detail: str, window: int | None, sent: bool) -> ContextOverflowError:
    error = ContextOverflowError(
        f"The request does not fit the context window of {model} ({detail}). Use the strategy "
        "single_run_with_history_compression(), or add an edge with on_error=ContextOverflowError "
        "that leads to a Compress node.",
        window,
        sent,
    )
    error._model, error._detail = model, detail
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
    if isinstance(error, TimeoutError):
        return ModelError(f"{model} timed out ({said}); try again later, or give a slow model a higher timeout=.")
    if is_transient(error):
        return ModelError(f"{model} kept failing ({said}); try again later, or set retries= or fallbacks=.")
    failure = ModelError(f"The request to {model} failed: {said}.")
    if status in (400, 422):
        failure._rejected = "content" if _FILTERED.search(f"{error!r} {getattr(error, 'code', '')}") else "request"
    return failure


def missing_key(model: str, key_variable: str) -> ModelError:
    return ModelError(
        f"There is no API key for {model}: set {key_variable}, or pass api_key= to Model. A .env file is not read "
        "unless you load it, with dotenv.load_dotenv() or `uv run --env-file .env`."
    )
