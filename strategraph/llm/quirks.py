"""What a provider needs that litellm does not see to. Each quirk names its source.

"Recorded" is real traffic, which tests/llm/test_conformance.py replays.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

OutputMode = Literal["schema", "forced tool", "tool"]

_CLAUDE_HOSTS = ("bedrock", "vertex_ai", "openrouter", "azure_ai")
_WITH_FILES = ("gemini", "vertex_ai", "bedrock", "openrouter", "litellm_proxy")
_ON_YOUR_MACHINE = ("ollama_chat", "lm_studio")
KEYLESS = ("bedrock", "vertex_ai", "sagemaker", "azure", "hosted_vllm", *_ON_YOUR_MACHINE)
"""These find credentials in files and roles too, or need none."""
_OLLAMA_WINDOW = 16_384
"""Ollama sets aside memory for the whole window, so a model's own, often 128,000 or more, would not load."""


@dataclass
class Quirks:
    """One endpoint's. The last fields are learnt from its refusals."""

    provider: str
    model: str
    info: Mapping[str, Any] = field(default_factory=dict)
    """What litellm lists of the model."""
    refused_modes: frozenset[tuple[str, str]] = frozenset()
    """Each with the schema for which it was refused."""
    one_system_message: bool = False

    @property
    def claude(self) -> bool:
        return self.provider == "anthropic" or (self.provider in _CLAUDE_HOSTS and "claude" in self.model.lower())

    @property
    def runs_locally(self) -> bool:
        return self.model.startswith("local/") or self.provider in _ON_YOUR_MACHINE

    @property
    def needs_alternation(self) -> bool:
        """Gemma's and Mistral's chat templates refuse two user messages in a row, and Mistral one after a result.

        Sources: their templates, and Mistral recorded. Any server of the OpenAI protocol may run such a template.
        The other protocols take these orders, or litellm joins the messages for them.
        """
        return not self.claude and self.provider not in ("gemini", "vertex_ai", "bedrock")

    @property
    def reasoning_field(self) -> str | None:
        """Under which key plain reasoning goes back, where that is not the one that litellm gives it.

        Recorded: Cerebras takes `reasoning`, and Groq was sent none. OpenRouter's own key is `reasoning` too.
        """
        renamed = {"cerebras": "reasoning", "openrouter": "reasoning", "groq": None}
        return renamed.get(self.provider, "reasoning_content")

    @property
    def sees_pictures(self) -> bool:
        """litellm's list leaves the flag out for some models that do, so only for these does that mean no."""
        flagged = self.provider in ("deepseek", "groq", "cerebras") or re.search(r"/gpt-(3\.5|4$|4-\d)", self.model)
        vision = self.info.get("supports_vision")
        return bool(vision) if self.info and (flagged or vision is not None) else True

    @property
    def reads_pdfs(self) -> bool:
        """For other providers litellm drops a file in silence, or sends a form that they do not have.

        Source: its chat transformations. Its list leaves the flag out for many models of these that do read them.
        """
        if self.runs_locally:
            return False
        if self.claude or self.provider in _WITH_FILES or self.info.get("supports_pdf_input"):
            return True
        return self.provider in ("openai", "azure") and self.sees_pictures

    @property
    def needs_type_of_url(self) -> bool:
        """litellm guesses a file's type for these from the URL's extension, and fails if it has none."""
        return self.provider in ("gemini", "vertex_ai", "bedrock") and not (self.claude and self.provider != "bedrock")

    @property
    def needs_pdfs_fetched(self) -> bool:
        """OpenAI's chat API takes no URL. litellm fetches the file for it, but not on its bridge to Responses."""
        return self.provider in ("openai", "azure")

    @property
    def window_is_input_only(self) -> bool:
        """Gemini has separate limits, and GPT-5's 400,000 tokens are listed as 272,000 in and 128,000 out."""
        limits = self.info.get("max_input_tokens"), self.info.get("max_output_tokens")
        return "gemini" in self.model or limits in ((272_000, 128_000), (922_000, 128_000))

    def drops_search(self, provider_tools: Sequence[Mapping[str, Any]], listed: Mapping[str, Any]) -> bool:
        """Before Gemini 3 a search cannot be offered beside functions, and litellm then leaves the search out.

        Source: its `_resolve_search_tool_conflict`. `listed` is its price list.
        """
        if self.provider not in ("gemini", "vertex_ai") or self.claude:
            return False
        bare = self.model.rpartition("/")[2]
        if any(listed.get(name, {}).get("supports_search_tools_with_functions") for name in (self.model, bare)):
            return False
        return any(re.search(r"(?i)search|url_?context", f"{[*tool]} {tool.get('type')}") for tool in provider_tools)

    def has_thinking_budget(self, arguments: Mapping[str, Any]) -> bool:
        """litellm turns `reasoning_effort` into a fixed budget for a Claude that has no adaptive thinking."""
        if not self.claude:
            return False
        if thinking := arguments.get("thinking"):
            return bool(thinking.get("type") == "enabled")
        thinks = arguments.get("reasoning_effort") not in (None, "none")
        return thinks and not self.info.get("supports_adaptive_thinking")

    def output_mode(self, schema: Mapping[str, Any], arguments: Mapping[str, Any], tool_only: bool) -> OutputMode:
        # DeepSeek refuses a JSON schema, which litellm lists it as taking (presenton/presenton#676), and while it
        # thinks, a forced call (XiaomiMiMo/MiMo-Code#2068).
        deepseek = self.provider == "deepseek"
        takes_schemas = self.model.startswith("local/") or self.provider == "ollama_chat"
        takes_schemas |= bool(self.info.get("supports_response_schema")) and not deepseek
        # For Claude, litellm closes every object, so a dict would come back empty, and leaves a recursion dangling.
        holds_the_type = not (self.claude or self.provider == "bedrock") or not _is_open_or_recursive(schema)
        refused = {mode for mode, refused_for in self.refused_modes if refused_for == str(schema)}
        if takes_schemas and holds_the_type and not tool_only and "schema" not in refused:
            return "schema"
        # Claude refuses a forced call under a fixed budget. Recorded: it takes one with adaptive thinking.
        unforced = deepseek or self.info.get("supports_forced_tool_use") is False or self.has_thinking_budget(arguments)
        return "tool" if unforced or "forced tool" in refused else "forced tool"

    def default_max_tokens(self, request_tokens: int) -> int | None:
        """For Claude on Bedrock litellm sends none, which means 4,096. Older Claudes count it toward the window."""
        most, window = self.info.get("max_output_tokens"), self.info.get("max_input_tokens")
        if not (self.claude and self.provider == "bedrock" and most and window):
            return None
        return int(min(most, max(window - request_tokens * 1.25, 4_096)))


def chat_name(name: str) -> str:
    """`ollama/` is Ollama's completion API, which has no tool calls."""
    return re.sub("^ollama/", "ollama_chat/", name)


def ollama_settings(settings: Mapping[str, Any], window: int | None, info: Mapping[str, Any]) -> dict[str, Any]:
    """Ollama drops the oldest messages in silence, at a window of its own choosing, unless it is told otherwise.

    Sources: server/prompt.go in ollama/ollama, and ollama/ollama#17944 for `truncate` and `shift`.
    """
    chosen = min(filter(None, (window, settings.get("num_ctx"))), default=_OLLAMA_WINDOW)
    body = {"truncate": False, "shift": False, **settings.get("extra_body", {})}
    return {**settings, "num_ctx": min(chosen, info.get("max_input_tokens") or chosen), "extra_body": body}


def _is_open_or_recursive(schema: Mapping[str, Any]) -> bool:
    def check(part: Any, inside: tuple[str, ...]) -> bool:
        if isinstance(part, list):
            return any(check(item, inside) for item in part)
        if not isinstance(part, dict):
            return False
        if isinstance(target := part.get("$ref"), str):
            name = target.rpartition("/")[2]
            return name in inside or check(schema.get("$defs", {}).get(name, schema), (*inside, name))
        is_open = part.get("type") == "object" and (part.get("additionalProperties") or "properties" not in part)
        return bool(is_open) or any(check(item, inside) for key, item in part.items() if key != "$defs")

    return check(schema, ())
