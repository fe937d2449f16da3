from strategraph import FINISH, START, Context, ContextOverflowError, Message, Model, Strategy
from strategraph.nodes import Compress, StructuredOutput, on_final
from strategraph.strategies.single_run_with_history_compression import single_run_with_history_compression


def plan_and_execute(max_rounds: int = 10, planner_model: "Model | str | None" = None) -> Strategy:
    """List the steps, do the first, and plan again, up to `max_rounds` times. Then answer."""

    class Plan(StructuredOutput):
        """The planner is offered no tools, so it is told in words which the steps will have."""

        async def __call__(self, ctx: Context, value: object) -> object:
            about = ((name, each.schema["description"].partition("\n")[0]) for name, each in ctx.tools.items())
            if listed := "".join(
                f"\n- {name}: {text}" for name, text in about if name not in ("recall", "give_list_str")
            ):
                ctx.add_message(Message("system", f"The steps can use these tools:{listed}", lifetime="next_request"))
            return await super().__call__(ctx, value)

    def steps_left(ctx: Context, steps: list[str]) -> bool:
        return bool(steps) and ctx.visits("execute") < max_rounds

    def first_step(steps: list[str]) -> str:
        return f"Do this step, and report what you found: {steps[0]}"

    def plan_again(report: object) -> str:
        return "List the steps that are still needed. Give an empty list if only the answer is left to write."

    def conclude(steps: list[str]) -> str:
        return "Now answer the original request" + (", and say which steps were left undone." if steps else ".")

    s = Strategy("plan_and_execute")
    s.instructions = (
        "You work in rounds: you plan, carry out the plan's first step with your tools, and plan again. The answer "
        "comes last, and is no step. When you must give a list, it is the plan: the few steps that are still needed."
    )
    plan = s.add(Plan(list[str], planner_model), "plan")
    compress = s.add(Compress())
    execute = s.add(single_run_with_history_compression(), "execute")
    answer = s.add(single_run_with_history_compression(), "answer")
    s.edge(START, plan)
    s.edge(plan, execute, when=steps_left, transform=first_step)
    s.edge(plan, answer, transform=conclude)
    s.edge(plan, compress, on_error=ContextOverflowError)
    s.edge(compress, plan)
    s.edge(execute, FINISH, when=on_final)
    s.edge(execute, plan, transform=plan_again)
    s.edge(answer, FINISH)
    return s
