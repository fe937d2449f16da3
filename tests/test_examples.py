import pytest

from tests.support.agents import ROOT, python

EXPECTED = {
    "approval": ["Paused: Run refund", "A person changed the arguments", "Refunded 20"],
    "code_act": ["ending in 39999600001.", "The last square"],
    "own_model": ["That makes 42. (2 calls)", "litellm was imported: False"],
    "coding_agent": ["Allowing: Run edit_file", "Allowing: Run shell", "[Exit code 0]"],
    "compare_compressors": ["SlidingWindow", "keep_errors", "Best here", "Wrote comparison.html"],
    "critic_loop": ["draft -> critic -> draft", "Fresh bread, every morning"],
    "dev_agent": ["Run resize_pool"],
    "long_run": ["single_run died", "compressed", "All quiet.", "Finished after 31 calls."],
    "mcp_tools": ["shop_stock", "12 of rope in stock."],
    "memory": ["Only set deleted_at", "Every endpoint needs a test."],
    "branches": ["FOR: A.TXT; B.TXT; C.TXT (3 words)"],
    "own_store": ["passes the checks", "Hello, Ann.", "Your name is Ann."],
    "prebuilts": [f"{name}: Take a coat." for name in ("react", "reflect", "plan_and_execute")] + ["city? Take a"],
    "support_desk": ["transfer_to_billing", "Run refund", "Ada's card, **** 4242."],
    "web_desk": ["Run refund", "This thread is not yours", "Ada says yes: Refunded 80 to Ada's card, **** 4242."],
    "sub_agent": ["tool: The disk filled at 03:12.", "4 model calls"],
    "subgraphs": ["research/call_llm -> research/execute_tool -> research/send_tool_result -> research", "1932!"],
    "typed_run": ["Order(items=['tea', 'bun'], total=5)", "Order(items=['tea'], total=3)"],
    "rewire": ["execute_tool -> redact -> check_history", "password=***"],
    "telemetry": ["invoke_agent", "chat scripted", "execute_tool weather"],
    "trace_a_run": ["Wrote trace.html"],
}


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "examples").glob("*.py")))
@pytest.mark.slow
def test_an_example_runs(name, tmp_path):
    done = python(ROOT / "examples" / f"{name}.py", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert [text for text in EXPECTED[name] if text not in done.stdout] == []
