"""What a comparison's figures allow one to say: who beats whom, which measures to doubt, and what to take."""

import dataclasses
from collections.abc import Sequence

from strategraph._text import counted
from strategraph.experiments.intervals import Difference, paired
from strategraph.experiments.measures import COST, DIAGNOSTICS, FACTS, PROBES, WITH_RECALL, title_of
from strategraph.experiments.rows import Row, merit

AS_GOOD = 0.01
"""A difference in a score that is not worth paying for."""
_LARGE_LEAD = 0.2
_TIE = 1e-9


def measures_of(rows: Sequence[Row]) -> list[str]:
    """Those that have a score, the most telling first. A probe's kinds are left out."""
    met = [key for row in rows for key in row.scores if not key.startswith((f"{PROBES}/", f"{WITH_RECALL}/"))]
    own = [key for key in met if key not in (FACTS, *DIAGNOSTICS)]
    return [key for key in dict.fromkeys([PROBES, WITH_RECALL, *own, FACTS, *DIAGNOSTICS]) if key in met]


def flaw_of(row: Row) -> str | None:
    """Why its figures are not those of a variant that could be used."""
    if row.error or row.overflows:
        return "stopped" if row.error else "overflows"
    return "falls back" if row.fallbacks > row.compressions / 10 else None


def with_flags(row: Row, controls: Sequence[Row]) -> Row:
    flagged = {}
    for measure in measures_of([row]):
        strongest = _strongest(row, controls, measure)
        if strongest and merit(strongest, measure) >= merit(row, measure) - AS_GOOD:
            flagged[measure] = strongest.variant
    return dataclasses.replace(row, flagged=flagged)


def flagged_for_all(rows: Sequence[Row]) -> dict[str, str]:
    """The measures on which a control does as well as every variant that fits, each with that control."""
    flagged = {}
    for measure in measures_of(rows):
        fitting = [row for row in rows if measure in row.scores and not row.error and not row.overflows]
        if fitting and all(measure in row.flagged for row in fitting):
            flagged[measure] = fitting[0].flagged[measure]
    return flagged


def deciding(rows: Sequence[Row], flagged: dict[str, str]) -> list[str]:
    """The measures on which a variant may be recommended. Recall is a second chance, which an agent may not take."""
    if PROBES in flagged:  # A fact or a metric must not make up for knowing no more than a control.
        return []
    return [measure for measure in measures_of(rows) if measure not in (*DIAGNOSTICS, WITH_RECALL, *flagged)]


def with_standings(rows: Sequence[Row], controls: Sequence[Row], measures: Sequence[str]) -> list[Row]:
    """A variant is beaten by one at its window that costs no more, does no worse on any measure, and differs.

    A control need not even differ.
    """

    def beats(rival: Row, row: Row, or_equals: bool) -> bool:
        leads = [1 - rival.cost / row.cost, *(merit(rival, measure) - merit(row, measure) for measure in measures)]
        is_rival = rival.window == row.window and not flaw_of(rival)
        return is_rival and min(leads) > -_TIE and (or_equals or max(leads) > _TIE)

    def placed(row: Row) -> Row:
        if flaw := flaw_of(row):
            return dataclasses.replace(row, standing=flaw)
        better = [each for each in rows if beats(each, row, or_equals=False)]
        better += [each for each in controls if beats(each, row, or_equals=True)]
        winner = better[0].variant if better else None
        return dataclasses.replace(row, standing="beaten" if winner else "frontier", beaten_by=winner)

    return list(map(placed, rows))


def ranking_rule(measures: Sequence[str]) -> str:
    also = f" and does no worse on {listed(list(map(title_of, measures)))}" if measures else ""
    return (
        "On the frontier: it fits the window, falls back in at most a tenth of its compressions, and is not beaten. "
        f"It is beaten if, at its window, a control or another such variant that differs costs no more{also}."
    )


def best_of(rows: Sequence[Row], controls: Sequence[Row], measures: Sequence[str]) -> Row | None:
    """Of those that clearly do better than the controls: the best on each measure in turn, and then the cheapest.

    A larger window would always win, so a sweep is judged at its smallest.
    """
    window = min((row.window for row in rows), default=0)
    left = [row for row in rows if row.on_frontier and row.window == window and measures]
    left = [row for row in left if measures[0] not in row.flagged and _is_ahead(lead_of(row, controls, measures[0]))]
    for measure in measures:
        left = [row for row in left if merit(row, measure) >= max(merit(other, measure) for other in left) - AS_GOOD]
    return min(left, key=lambda row: (row.cost, row.fallbacks), default=None)


def lead_of(row: Row, controls: Sequence[Row], measure: str) -> Difference | None:
    strongest = _strongest(row, controls, measure)
    return difference(row, strongest, measure) if strongest else None


def _strongest(row: Row, controls: Sequence[Row], measure: str) -> Row | None:
    rivals = [each for each in controls if each.window == row.window and measure in each.scores and not each.error]
    return max(rivals, key=lambda each: merit(each, measure), default=None)


def _is_ahead(lead: Difference | None) -> bool:
    """Few runs give a wide interval or none, so a lead that is large counts too."""
    return lead is not None and (lead.value >= _LARGE_LEAD or (lead.value > 0 and lead.is_clear))


def difference(row: Row, against: Row, measure: str) -> Difference | None:
    gaps = []
    for ours, theirs in zip(row.by_run, against.by_run, strict=True):
        if ours.error or theirs.error:
            continue
        if measure == COST:
            gaps.append((ours.cost - theirs.cost, ours.cost / ours.cost_ratio))
        elif measure in ours.scores and measure in theirs.scores:
            count = ours.counts[measure]
            gaps.append(((ours.scores[measure] - theirs.scores[measure]) * count, count))
    if not gaps:
        return None
    value, interval = paired(gaps)
    return Difference(row.variant, against.variant, measure, value, interval, len(gaps))


def reference_of(rows: Sequence[Row], best: str | None) -> Row | None:
    """The variant that the others are set against: the best, or else the first that compressed."""
    return min(
        rows, key=lambda row: (row.variant != best, row.window, bool(row.error), not row.compressions), default=None
    )


def verdict(rows: Sequence[Row], controls: Sequence[Row], flagged: dict[str, str], best: str | None) -> list[str]:
    """In sentences: why the best is that, or why there is none and what to run next."""
    if len(windows := {row.window for row in rows}) > 1:
        smallest = [row for row in rows if row.window == min(windows)]
        opening = f"This is for the smallest window, of {min(windows):,} tokens. Each other has a frontier of its own."
        return [opening, *verdict(smallest, controls, flagged_for_all(smallest), best)]
    measures, fit = deciding(rows, flagged), [row for row in rows if not flaw_of(row)]
    if chosen := next((row for row in rows if row.variant == best), None):
        return _why(chosen, fit, controls, measures or deciding(rows, {}))
    if rows and not any(row.compressions or row.overflows or row.error for row in rows):
        return [
            "No variant is recommended, as nothing was compressed at this window. "
            f"Try one below the largest request, of {min(row.peak_tokens for row in rows):,} tokens."
        ]
    if not fit:
        return ["No variant is recommended, as none fitted the window and ran to the end without falling back."]
    if doubted := [title_of(measure) for measure in deciding(rows, {})]:
        return [
            f"No variant is recommended, as none that can be used does clearly better than a control on {doubted[0]}.",
            "Next, add runs, ask about what happens earlier in them, or replay them at a smaller window.",
        ]
    lines = ["No variant is recommended on diagnostics, which match text and cannot tell what a model would know."]
    for measure in measures_of(fit):
        if measure not in (leader := max(fit, key=lambda row: merit(row, measure))).flagged:
            tied = [row.variant for row in fit if merit(row, measure) == merit(leader, measure)]
            have = "have" if len(tied) > 1 else "has"
            lines.append(f"Of those that can be used, {listed(tied)} {have} the fewest {title_of(measure)}.")
    next_step = (
        "Next, write probes with `strategraph probes RUNS --model MODEL -o probes.json`, and compare again with "
        "`--probes probes.json --judge MODEL`. With no model, say what must survive with `--fact`."
    )
    return [*lines, next_step]


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def _why(best: Row, fit: Sequence[Row], controls: Sequence[Row], measures: Sequence[str]) -> list[str]:
    measure = measures[0]
    lines = [f"{best.variant} is the cheapest of those that do best on {listed(list(map(title_of, measures)))}."]
    others = [row for row in fit if (row.cost, row.scores) != (best.cost, best.scores) and measure in row.scores]
    second = max(others, key=lambda row: merit(row, measure), default=None)
    for lead in filter(None, (difference(best, second, measure) if second else None, lead_of(best, controls, measure))):
        doubt = "" if lead.is_clear else f", which {counted(lead.pairs, 'run')} cannot tell from chance"
        lines.append(f"On {title_of(measure)} it is {lead} points against {lead.against}{doubt}.")
    return [*lines, "A replay cannot show what the agent would have done. Confirm the choice with a live experiment."]
