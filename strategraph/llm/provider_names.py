"""Providers as OpenTelemetry names them: `gen_ai.provider.name` in open-telemetry/semantic-conventions-genai."""

_RENAMED = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "cohere_chat": "cohere",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "moonshot": "moonshot_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}
"""litellm's names, where the conventions have another."""
_UNPREFIXED = {"gpt": "openai", "o1": "openai", "o3": "openai", "o4": "openai", "claude": "anthropic"}


def provider_and_model(name: str) -> tuple[str, str]:
    """From a model's name alone, since importing litellm takes seconds."""
    provider, slash, model = name.partition("/")
    if slash and provider:
        return _RENAMED.get(provider, provider), model
    return _UNPREFIXED.get(name.partition("-")[0], "unknown"), name
