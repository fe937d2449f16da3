"""Models for probes on `long_run`, which go by the letter of what they are sent."""

import json
import re

from strategraph.experiments import Probe
from tests.support.provider import Say

PROBES = [
    Probe("run", 20, "finding", "What follows 'vault opens at'?", "noon"),
    Probe("run", 20, "status", "What follows 'Page 18, line'?", "0"),
]


def examiner(seen):
    """Reads and judges. It uses recall where it lacks an answer."""
    asked = seen.messages[1]["content"]
    if "You grade" in seen.messages[0]["content"]:
        items = json.loads(asked).items()
        return json.dumps({n: "right" if item["answer"] in item["reference"] else "wrong" for n, item in items})
    context, _, questions = asked.rpartition("</context>")
    recalled = [message["content"] for message in seen.messages if message["role"] == "tool"]
    cues = {
        n: question.partition("'")[2][:-2] or question for n, question in re.findall(r"(?m)^(\d+)\. (.*)", questions)
    }
    found = {n: re.search(rf"{re.escape(cue)} (\w+)", "\n".join([context, *recalled])) for n, cue in cues.items()}
    if seen.tools and not recalled and not all(found.values()):
        return Say(calls=[("recall", {"query": cues[n]}) for n in cues if not found[n]])
    return json.dumps({n: match and match[1] for n, match in found.items()})


def writer(seen):
    """One sound probe, and three whose evidence is made up, too recent or in the task."""
    evidence = ["opens at noon", "opens at dusk", "Page 19, line 0", "Mend task_file.py"]
    probes = [{"kind": "Finding", "question": PROBES[0].question, "answer": "noon", "evidence": [e]} for e in evidence]
    return f"Here they are:\n```json\n{json.dumps({'probes': probes})}\n```"
