"""Record a run, then see what other compressors would have done to it. It needs no API key."""

from pathlib import Path

from strategraph import Agent
from strategraph.compression import Exchange, Ledger, SlidingWindow
from strategraph.experiments import compare, load_transcripts
from strategraph.testing import ScriptedModel, call


def inspect(service: str) -> str:
    """Show a service's recent log."""
    lines = [f"{service} answered a request in {n} ms and all was well" for n in range(25)]
    problem = ["Error: the certificate expired"] if service == "service_3" else []
    return "\n".join([*problem, *lines, f"settings are in conf/{service}.yaml"])


def keep_errors(exchanges: list[Exchange]) -> list[Exchange]:
    return [exchange for exchange in exchanges if "Error:" in exchange.text]


if __name__ == "__main__":
    script = [call("inspect", service=f"service_{n}") for n in range(30)]
    script += [call("inspect", service=f"conf/service_{n}.yaml") for n in (3, 12)]
    result = Agent(ScriptedModel([*script, "Renew the certificate."]), [inspect]).run_sync("Why is the site down?")
    load_transcripts(result)[0].save("run.json")  # For `strategraph compare run.json --window 6000`.

    variants = ["none", Ledger(), SlidingWindow(), keep_errors]
    comparison = compare(result, window=6_000, variants=variants, facts=["the certificate expired"])
    print(comparison)
    Path("comparison.html").write_text(comparison.to_html(), encoding="utf-8")
    print("Wrote comparison.html")
