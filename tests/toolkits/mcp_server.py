"""A server for the tests: `mcp_server.py [stdio | endless | stuck | odd | PORT]`."""

import json
import os
import socket
import sys
from pathlib import Path

import anyio
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

MODE = sys.argv[1] if sys.argv[1:] else "stdio"
SCHEMA = {
    "type": "object",
    "title": "Write",
    "properties": {"path": {"type": "string"}, "force": {"type": "boolean", "default": False}},
    "required": ["path"],
}
NAMES = ["pid", "write", "mixed", "structured", "fail", "refuse", "die", "hang", "a.b", "a_b", "c/d", "x" * 80]
ODD_SCHEMAS = {
    "bare": {"type": "object"},
    "lists": {
        "type": "object",
        "properties": {
            "ids": {"type": "array"},
            "where": {"$ref": "#/$defs/Where"},
            "limit": {"type": "integer", "default": 5},
            "text": {"type": ["string", "array"]},
        },
        "$defs": {"Where": {"type": "object", "properties": {"tags": {"type": "array"}, "n": {"type": "integer"}}}},
    },
    "either": {
        "type": "object",
        "oneOf": [{"properties": {name: {"type": "string"}}, "required": [name]} for name in ("id", "email")],
    },
}
VISIBILITY = {"for_app": ["app"], "for_none": [], "for_both": ["model", "app"]}


def text(words, **more):
    return types.CallToolResult(content=[types.TextContent(text=words)], **more)


async def list_tools(ctx, params):
    if MODE == "odd":
        tools = [types.Tool(name=name, input_schema=schema) for name, schema in ODD_SCHEMAS.items()]
        for name, visibility in VISIBILITY.items():
            tools.append(types.Tool(name=name, input_schema=SCHEMA, _meta={"ui": {"visibility": visibility}}))
        return types.ListToolsResult(tools=tools)
    start = int(params.cursor) if params and params.cursor else 0
    tools = [
        types.Tool(name=name, description=f"Do {name}.", input_schema=SCHEMA if name == "write" else {"type": "object"})
        for name in NAMES[start : start + 5]
    ]
    more = start + 5 < len(NAMES) or MODE == "endless"
    return types.ListToolsResult(tools=tools, next_cursor="0" if MODE == "stuck" else str(start + 5) if more else None)


async def call_tool(ctx, params):
    name, arguments = params.name, params.arguments or {}
    if name == "bare":
        content = [types.TextContent(text=words) for words in arguments["texts"]]
        return types.CallToolResult(content=content, structured_content=arguments["data"])
    if MODE == "odd":
        return text(json.dumps(arguments))
    if "path" in arguments:
        with Path(arguments["path"]).open("a") as file:
            file.write(f"{name}\n")
    if name == "pid":
        return text(str(os.getpid()))
    if name == "mixed":
        content = [
            types.TextContent(text="Look."),
            types.ImageContent(data="AAAA", mime_type="image/png"),
            types.AudioContent(data="AAAA", mime_type="audio/wav"),
            types.ResourceLink(name="notes", uri="file:///notes"),
            types.EmbeddedResource(resource=types.TextResourceContents(uri="file:///a", text="Inside.")),
        ]
        return types.CallToolResult(content=content)
    if name == "structured":
        return text(arguments["text"], structured_content={"n": 1})
    if name == "a_b" and arguments:
        return text(f"{os.environ.get('KEY')} in {os.environ.get('FOLDER')}")
    if name == "fail":
        return text(f"bad key {os.environ.get('KEY')}", is_error=True)
    if name == "refuse":
        raise MCPError(types.INVALID_PARAMS, f"not with {os.environ.get('KEY')}")
    if name == "die":
        print(f"out of memory, key {os.environ.get('KEY')}", file=sys.stderr, flush=True)
        os._exit(1)
    if name == "hang":
        await anyio.sleep_forever()
    return text(f"ran {name}")


server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def over_http(port):
    import uvicorn
    from starlette.responses import Response

    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        allowed = scope["type"] != "http" or (b"authorization", b"Bearer header-secret") in scope["headers"]
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", port))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="critical")).run([listener])


if __name__ == "__main__":
    over_http(int(MODE)) if MODE.isdigit() else anyio.run(over_stdio)
