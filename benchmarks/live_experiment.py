"""A live experiment with a small local model: is a code given early still known after a compression?

    python benchmarks/live_experiment.py [RECORD]

It needs the `local` extra, and downloads 724 MB the first time.
"""

import sys

from strategraph import START, Agent, Context, Message, Model, RunResult
from strategraph.compression import Ledger, NoCompression, SlidingWindow, TruncateAssistant, messages_over
from strategraph.experiments import Experiment
from strategraph.nodes import Compress
from strategraph.strategies import single_run_with_history_compression

CODES = {"garage": "4821", "safe": "7356", "gate": "9104", "locker": "2687", "alarm": "5930", "cellar": "3472"}
QUESTIONS = {f"What is the {lock} code?": lock for lock in CODES}
SMALL_TALK = {
    "How should I pack for my move?": (
        "Wrap each plate in paper and stand it on its edge in a small, strong box. Books are heavy, so use small "
        "boxes, lay them flat and fill the gaps with towels. Tape a cross on each mirror, wrap it in a blanket and "
        "keep it upright in the van. Write the room on two sides of each box, and mark the fragile ones in red."
    ),
    "And the day before?": (
        "Switch off the freezer, leave its door open and dry it well inside. Water the plants, and put them in open "
        "crates to go in your own car. Take down the curtains and the lamps, and keep every screw in a bag that is "
        "taped to the thing it came from. Then pack one last box with a kettle, mugs, chargers, soap and bedding."
    ),
    "Who needs my address?": (
        "Tell your bank, your employer, your doctor and the post office first. Then write to the companies that "
        "supply your water, gas and power, and send each of them a reading of its meter. Insurers, schools and the "
        "tax office come next. Friends can wait until you have unpacked and are ready to invite them round."
    ),
    "What do I unpack first?": "The beds, and then the kitchen.",
}


def seed_history(ctx: Context, question: str) -> str:
    lock = QUESTIONS[question]
    opening = {f"Remember that the {lock} code is {CODES[lock]}.": "I will."}
    for asked, answered in (opening | SMALL_TALK).items():
        ctx.add_message(Message("user", asked))
        ctx.add_message(Message("assistant", answered))
    return question


def knows_the_code(question: str, result: RunResult) -> bool:
    return CODES[QUESTIONS[question]] in result.output


def experiment(model: Model, record: str | None = None) -> Experiment:
    strategy = single_run_with_history_compression(is_history_too_big=messages_over(10))
    strategy.replace("compress", Compress(recall=False))
    strategy.insert(seed_history, after=START)
    variants = {
        "none": NoCompression(),
        "sliding_window": SlidingWindow(),
        "ledger": Ledger(),
        "truncate": TruncateAssistant(max_chars=40),
    }
    agent = Agent(model, system_prompt="Answer in one short sentence.", strategy=strategy)
    tasks = {lock: question for question, lock in QUESTIONS.items()}
    return Experiment(tasks, variants, knows_the_code, agent=agent, concurrency=1, max_tokens=20_000, record=record)


if __name__ == "__main__":
    results = experiment(Model("local/HuggingFaceTB/SmolLM2-360M-Instruct", max_tokens=20), *sys.argv[1:2]).run_sync()
    print(results, end="\n\n")
    for trial in results.trials:
        print(f"{trial.task:7} {trial.variant:15} {trial.score:.0f}  {trial.output!r}")
