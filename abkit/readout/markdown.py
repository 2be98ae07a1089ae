"""The view as Markdown, for a pull request or a chat."""

from abkit.readout.document import markdown_blocks
from abkit.readout.formats import markdown_list, markdown_table, markdown_text
from abkit.readout.lines import ADJUSTED, Block
from abkit.readout.view import View


def markdown(view: View) -> str:
    parts = [f"# {markdown_text(view.source)}", markdown_text(view.subtitle)]
    parts += [view.looks] if view.looks else []
    parts.append(markdown_text(view.health[1]))
    for call in view.calls:
        reasons = [*call.reasons, *call.worth]
        parts += [f"## {markdown_text(call.headline)}", markdown_list(reasons)]
    for block in view.arms:
        parts += _effects(view, block, with_raw=view.is_adjusted)
    parts += [
        "## Checks",
        markdown_list([f"{c.status}: {c.title}. {c.message}" for c in view.checks]),
    ]
    for block in [*view.segments, *view.periods]:
        parts += _effects(view, block, with_raw=False)
    definitions = [f"{metric.name}: {metric.definition}" for metric in view.definitions]
    parts += [*markdown_blocks(view.later), "## Method"]
    parts.append(markdown_list([*view.method, *definitions, *view.origin.facts]))
    for lead, command in view.origin.commands:
        parts += [lead, f"    {command} --format markdown"]  # code that no name can end
    return "\n\n".join(parts) + "\n"


def _effects(view: View, block: Block, with_raw: bool) -> list[str]:
    interval = f"{view.confidence} interval"
    header = [block.first_column, "Control", "Arm", "Effect", interval, "Lift", interval, "p"]
    header += ["Reading", *(["Raw lift", "Traffic saved"] * with_raw)]
    rows = [
        [
            *(line.label, line.control, line.treated, line.change, line.change_span),
            *(
                line.lift,
                line.lift_span,
                line.p,
                line.reading,
                *([line.raw, line.saved] * with_raw),
            ),
        ]
        for line in block.lines
    ]
    if block.has_posteriors:
        header += ["Shrunk lift", interval, "Chance better", "Expected loss"]
        for row, line in zip(rows, block.lines, strict=True):
            row += [line.shrunk, line.shrunk_span, line.chance, line.loss]
    if block.has_truth:
        header += ["True effect", "True lift"]
        for row, line in zip(rows, block.lines, strict=True):
            row += [line.true_change, line.true_lift]
    title = f"## {markdown_text(block.title)}"
    remarks = filter(None, [ADJUSTED * with_raw, block.finding, *block.remarks])
    return [title, markdown_table(header, rows), *map(markdown_text, remarks)]
