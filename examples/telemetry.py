"""A run as OpenTelemetry spans. It needs the otel extra and opentelemetry-sdk, and no API key."""

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from strategraph import Agent
from strategraph.telemetry import OpenTelemetry
from strategraph.testing import ScriptedModel, call


def weather(city: str) -> str:
    """Tell the weather."""
    return f"Sunny in {city}."


exporter = InMemorySpanExporter()  # An OTLP exporter in its place sends the spans to a collector.
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))

model = ScriptedModel([call("weather", city="Oslo"), "It is sunny."])
Agent(model, [weather], on_event=OpenTelemetry(provider)).run_sync("How is Oslo?")

for span in sorted(exporter.get_finished_spans(), key=lambda span: (span.start_time, -span.end_time)):
    print(f"{(span.end_time - span.start_time) / 1e6:7.2f} ms  {'  ' if span.parent else ''}{span.name}")
