"""A run through the real litellm to a loopback server: ours, and a loop written by hand."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .workload import TASK

TURNS = 100
_PARAMETERS = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}


class _Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        turn = len(json.loads(sent)["messages"]) // 2
        function = {"name": "read_page", "arguments": f'{{"number": {turn}}}'}
        calls = [{"id": f"call_{turn}", "type": "function", "function": function}]
        message = {
            "role": "assistant",
            **({"content": None, "tool_calls": calls} if turn < TURNS else {"content": "Done."}),
        }
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if turn < TURNS else "stop"}
        usage = {"prompt_tokens": len(sent) // 4, "completion_tokens": 10, "total_tokens": len(sent) // 4 + 10}
        reply = {
            "id": "x",
            "object": "chat.completion",
            "created": 0,
            "model": "gpt-4.1",
            "choices": [choice],
            "usage": usage,
        }
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def server():
    return ThreadingHTTPServer(("127.0.0.1", 0), _Provider)


def ours(script, url):
    from strategraph import Agent, Model
    from strategraph.strategies import single_run

    built = Agent(Model("openai/gpt-4.1", api_base=url, api_key="none"), [script.read_page], strategy=single_run())

    async def run():
        return (await built.run(TASK)).output

    return run


def by_hand(script, url):
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    import litellm

    tools = [
        {
            "type": "function",
            "function": {"name": "read_page", "description": "Read one page.", "parameters": _PARAMETERS},
        }
    ]

    async def run():
        messages = [{"role": "user", "content": TASK}]
        while True:
            # By keyword, as we call it: given by position, the messages skip one of litellm's checks.
            response = await litellm.acompletion(
                model="openai/gpt-4.1", messages=messages, tools=tools, api_base=url, api_key="none"
            )
            reply = response.choices[0].message
            if not reply.tool_calls:
                return reply.content
            call = reply.tool_calls[0]
            messages.append({"role": "assistant", "content": None, "tool_calls": [call.model_dump()]})
            page = await script.read_page(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": page})

    return run
