"""The command `solve`."""

from typing import Annotated, Any

import numpy as np
import typer

from rl_agents import checks, planning
from rl_agents.cli import options
from rl_agents.cli.lookup import full_env_id
from rl_agents.cli.printing import json_text
from rl_agents.experiments.reports.tables import Summary, TextTable, figure
from rl_agents.planning.model import with_model
from rl_envs.actions import action_names
from rl_envs.tabulation import TabulatedEnv
from rl_envs.wrappers import time_limit

METHODS: dict[str, Any] = {
    "auto": planning.solve,
    "value-iteration": planning.value_iteration,
    "policy-iteration": planning.policy_iteration,
}
STATES_PRINTED = 100


def solve(
    env_id: options.EnvId,
    gamma: Annotated[float, typer.Option(min=0, max=1, help="The discount.")] = 1.0,
    horizon: Annotated[
        int | None, typer.Option(parser=options.count, metavar="N", help="Plan for only this many steps.")
    ] = None,
    method: Annotated[str, typer.Option(help=", ".join(METHODS) + ".")] = "auto",
    average_reward: Annotated[
        bool, typer.Option("--average-reward", help="Maximise the long-run reward for each step.")
    ] = False,
    env_set: options.EnvSettings = None,
    tabulate: options.Tabulate = False,
    json: options.Json = False,
) -> None:
    """Compute an env's optimal values and actions from its model."""
    planner = METHODS[checks.one_of("--method", method.lower(), METHODS)]
    env = options.make_env(env_id, env_set, tabulate=tabulate)
    if average_reward and planner is planning.value_iteration:
        raise ValueError("--average-reward needs --method auto or policy-iteration")
    try:
        solution = planner(env, gamma, horizon, **({"average_reward": True} if average_reward else {}))
    except planning.UnboundedError as error:
        limit = time_limit(env) or 100
        raise ValueError(f"{error} (try --gamma 0.9 or --horizon {limit}, or --average-reward)") from error
    options.remark_on_hidden(() if tabulate else solution.model.hidden)
    facts = {"env": full_env_id(env_id), "gamma": gamma, "horizon": horizon}
    facts |= {name: getattr(solution, name) for name in ("start_value", "converged", "error_bound", "reason")}
    if average_reward:
        facts |= {"gain": solution.gain, "gain_error_bound": solution.gain_error_bound}
    facts |= {"hidden": solution.model.hidden} if solution.model.hidden else {}
    if json:
        print(json_text(facts | {"v": solution.v, "policy": solution.policy}))
        return
    names = action_names(env) or range(solution.q.shape[1])
    states = np.flatnonzero(planning.reachable(solution.model))
    table = with_model(env).unwrapped
    label = table.state_values if isinstance(table, TabulatedEnv) and not table.observes_index else int
    rows = [
        (
            str(label(s)),
            ", ".join(str(names[a]) for a in np.flatnonzero(solution.optimal_actions[s])),
            figure(solution.v[s]),
        )
        for s in states[:STATES_PRINTED]
    ]
    notes = [f"{STATES_PRINTED} of {len(states):,} are shown; --json gives all."] * (len(states) > STATES_PRINTED)
    notes += solution.model.notes
    reach = "no time limit" if horizon is None else f"a horizon of {horizon:,}"
    print(Summary.of([TextTable("Reachable states", ("state", "optimal actions", "value"), rows, notes, n_names=2)]))
    if average_reward:
        print(f"\n{facts['env']} for the average reward, with differential values: {solution.reason}.")
        print(f"Optimal gain from the start: {solution.gain:.10g} (error at most {solution.gain_error_bound:.2g})")
        return
    print(f"\n{facts['env']} with gamma {gamma:g} and {reach}: {solution.reason}.")
    print(f"Optimal value from the start: {solution.start_value:.10g} (error at most {solution.error_bound:.2g})")
