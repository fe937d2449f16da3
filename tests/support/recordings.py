"""Recorded runs in the OpenAI chat form, made up for tests."""

import json

from tests.support.agents import page


def exchange(name, result, **arguments):
    made = {"id": "c", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ]


def said(role, content):
    return {"role": role, "content": content}


def long_run(pages=20):
    """A name and a fact come early. The name is needed after many pages, with one from the task and a new one."""
    return [
        said("system", "Be brief."),
        said("user", "Mend task_file.py."),
        *exchange("look", "The vault opens at noon. See src/needle_file.py"),
        *(message for i in range(pages) for message in exchange("read", page(i), i=i)),
        *exchange("edit", "saved", path="src/needle_file.py", also=["task_file.py", "brand_new_name"]),
        said("assistant", "Done."),
    ]
