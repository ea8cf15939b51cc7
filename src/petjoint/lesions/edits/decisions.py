"""What a list of edits says of each lesion. report/scripts/review.js previews it by the same rules."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from petjoint.model.edits import FLAGS, Edit


@dataclass
class Decision:
    """`counts` and `name` are None where no edit speaks of them."""

    merged_with: set[int]
    counts: bool | None = None
    name: str | None = None
    flags: list[str] = field(default_factory=list)


def decide(labels: Iterable[int], edits: Sequence[tuple[Edit, list[int]]]) -> dict[int, Decision]:
    """Each edit comes with the labels at its points.

    It holds for the lesion as that was at the time: with what had been merged into it, and with the parts
    that later edits make of it.
    """
    decisions = {label: Decision({label}) for label in labels}
    # By label, the times of the merges and divisions that tie it to others.
    ties = defaultdict(list)
    for time, (edit, own) in enumerate(edits):
        for label in own if len(own) > 1 else ():
            ties[label].append((time, edit.action == "merge", own))

    def whole_at(now: int, start: list[int]) -> set[int]:
        found, fresh = set(start), list(start)
        while fresh:
            for time, is_merge, tied in ties[fresh.pop()]:
                if time < now if is_merge else time > now:
                    fresh += set(tied) - found
                    found.update(tied)
        return found

    for time, (edit, own) in enumerate(edits):
        for decision in (decisions[label] for label in whole_at(time, own)):
            if edit.action in FLAGS:
                decision.flags.append(FLAGS[edit.action])
            elif edit.action == "name":
                decision.name = edit.name
            else:
                decision.counts = edit.action == "count"
    for label, decision in decisions.items():
        decision.merged_with = whole_at(len(edits), [label])
    return decisions
