"""What a coding agent needs to remember."""

from strategraph.compression.facts import Concept, FactType

CODING_CONCEPTS = (
    Concept(
        "project-structure",
        "Which folders, files and modules matter here, and what is each for? Give exact paths.",
    ),
    Concept(
        "dependencies",
        "Which languages, libraries, versions and services does the project need, and how is it built and tested?",
    ),
    Concept(
        "achievements",
        "What has the agent completed? For each change, name the file and say whether it was checked.",
    ),
    Concept(
        "goal",
        "What does the user want in the end, with every constraint that they have set?",
        FactType.SINGLE,
    ),
    Concept(
        "tool-interactions",
        "Which commands and tool calls are worth repeating or avoiding? Give each exactly, with how it ended.",
    ),
    Concept(
        "key-findings",
        "What has been learnt about the code and the problem: causes, ruled-out ideas, errors and symbols?",
    ),
    Concept(
        "current-status",
        "Where does the work stand now? Say what the agent was in the middle of, and what passes or fails.",
        FactType.SINGLE,
    ),
    Concept(
        "pending-tasks",
        "What is still to be done before the goal is met?",
    ),
)
"""Eight concepts for coding agents: `RetrieveFactsFromHistory(*CODING_CONCEPTS)`."""
