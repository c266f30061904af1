"""Moving all that an agent has learned into a larger table."""

from rl_agents.loops.learner import Learner
from rl_agents.saving.state import fill, slots


def move_into_larger(old: Learner, new: Learner) -> None:
    """Have `new`, whose table has more rows, go on exactly where `old` is. Each array keeps its entries in place."""
    before, after = (learned | underway for learned, underway in map(slots, (old, new)))
    growth = new.features.size // old.features.size
    for key, place in after.items():
        if place.array is not None and (smaller := before[key].array) is not None:
            shape = smaller.shape
            if any(length > growth * was for length, was in zip(place.array.shape, shape, strict=True)):
                raise ValueError(f"{key} has an entry for each pair of states, so it needs a smaller observation space")
            if place.name == "weights":  # new rows are as the one that stands for unmet observations now is
                place.array[:] = smaller[-1]
            after[key] = place._replace(array=place.array[tuple(map(slice, shape))])
    fill(after, {key: place.read() for key, place in before.items()})
    new.states.policies, new.states.chosen = old.states.policies, old.states.chosen
    for name, function in old.schedules.functions.items():
        new.schedules.functions[name].reads_agent = function.reads_agent
    new.schedules.refresh(len(new.interactions))


def require_fixed_rows(learner: Learner, what: str) -> None:
    if learner.states.observations.grows:
        raise ValueError(
            f"this table's rows are in the order in which it met their observations, so it cannot take {what} from "
            "elsewhere: use save and load, or copy.deepcopy"
        )
