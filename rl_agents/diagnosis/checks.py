"""The findings that an env's table shows. Each check returns its finding, or None."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from rl_agents.diagnosis.report import Finding, number
from rl_agents.diagnosis.sampling import RARE_REWARD_ADVICE, outside_finding
from rl_agents.diagnosis.solved import SolvedEnv
from rl_agents.planning import ExactScorer, solve
from rl_agents.wording import counted
from rl_envs.compiled import Array

USUAL_GAMMA = 0.99
CLEAR_LOSS = 0.1  # as a share of `SolvedEnv.stake`
LOOPING_SHARE = 0.25  # of the best policy's episodes
RARE, GUIDED, OFTEN = 0.001, 0.05, 0.1  # chances of meeting a reward: at random, by the next reward alone, and at best


def reward_loop(env: SolvedEnv) -> Finding | None:
    """The best policy goes round a paying cycle for over half of the time limit, though it could end much sooner."""
    mdp, endings = env.mdp, env.endings
    long = [episode for episode in env.episodes if env.horizon and len(episode) > env.horizon / 2]
    if not endings.any() or len(long) < LOOPING_SHARE * len(env.episodes):
        return None
    cycles = [cycle for episode in long[:100] if (cycle := _paying_cycle(env, episode)) is not None]
    if len(cycles) / len(long[:100]) * len(long) < LOOPING_SHARE * len(env.episodes):
        return None
    length = sum(map(len, env.episodes)) / len(env.episodes)
    if length < 1.25 * -solve(env.changed(np.full(len(endings), -1.0), mdp.terminated), 1.0, env.horizon).start_value:
        return None
    taken, prize = np.concatenate(long), mdp.rewards[endings].max()
    least = mdp.rewards[taken[~(mdp.terminated | env.timeouts)[taken]]].min(initial=np.inf)
    if prize < least or 0 < prize == least:
        env.notes.append("No ending pays more than a step that goes on, so the aim is taken to be to stay alive.")
        return None
    cycle = min(cycles, key=len)
    return Finding(
        "reward-loop",
        f"Episodes can end, but the best policy puts that off for {number(length)} steps on average, to collect reward "
        f"in a cycle: {env.route(cycle)}. Each round takes {counted(len(cycle), 'step')} and earns "
        f"{number(mdp.rewards[cycle].sum())}, while the step that ends an episode earns at most {number(prize)}.",
        "Make every cycle earn 0 or less. Pay that reward only once, or take it back when the move is undone, as in "
        "reward += progress(new state) - progress(old state). If ending is a failure, give it a penalty.",
    )


def _paying_cycle(env: SolvedEnv, episode: Array) -> Array | None:
    """The first stretch of an episode that comes back to its first situation with a profit."""
    last_visit, rewards = dict[int, int](), env.mdp.rewards[episode]
    for step, state in enumerate(env.situations[env.states[episode]].tolist()):
        earned = rewards[last_visit.get(state, step) : step]
        if earned.sum() > 1e-6 * abs(earned).sum():
            return episode[last_visit[state] : step]
        last_visit[state] = step
    return None


def no_ending(env: SolvedEnv) -> Finding | None:
    """Some states that can be reached have no way to an ending, and others have."""
    mdp, end = env.mdp, env.mdp.n_states
    known, here = env.possible & ~env.timeouts, env.situations[env.states]
    there = np.where(mdp.terminated, end, env.situations[mdp.next_states])
    unexplored = np.setdiff1d(np.arange(end), here[known])  # these come too late to tell
    targets, sources = np.append(there[known], np.full(len(unexplored), end)), np.append(here[known], unexplored)
    backward = csr_array((np.ones(len(targets)), (targets, sources)), shape=(end + 1, end + 1))
    stuck = env.reachable & ~np.isin(env.situations, breadth_first_order(backward, end, return_predecessors=False))
    if not (env.endings.any() and stuck.any()):
        return None
    state, route = np.flatnonzero(stuck)[env.depth[stuck].argmin()], list[int]()
    example, moves = env.describe(state), env.possible & ~mdp.terminated
    while env.depth[state]:
        route.insert(0, (moves & (mdp.next_states == state) & (env.depth[env.states] < env.depth[state])).argmax())
        state = env.states[route[0]]
    way = f"The shortest way there: {env.route(np.array(route))}" if route else "An episode can start there"
    n_stuck, n_states = (len(np.unique(env.situations[mask])) for mask in (stuck, env.reachable))
    return Finding(
        "no-ending",
        f"From {n_stuck:,} of the {counted(n_states, 'state')} that can be reached, nothing but a time "
        f"limit can end the episode. One is {example}. {way}. Random play gets stuck in "
        f"{_share(env.chance_to_meet(stuck[env.states]))} of episodes.",
        "Return terminated=True on entering such a state, with a penalty if it is a failure, or add a way out of it.",
    )


def rare_reward(env: SolvedEnv) -> Finding | None:
    """Random play almost never meets what the best policy is after, and no other reward shows the way."""
    mdp, taken = env.mdp, np.concatenate(env.episodes)
    gains, endings = np.sort(mdp.rewards[taken].clip(0)), mdp.rewards[taken[env.endings[taken]]]
    if gains.any():  # the largest rewards, which make up half of what it gains
        least = gains[gains.cumsum().searchsorted(gains.sum() / 2, "right")]
        prizes, prize = mdp.rewards >= least, f"a reward of {number(least)} or more"
    elif len(endings):
        prizes, prize = env.endings & (mdp.rewards >= np.median(endings)), "the ending that stops the penalties"
    else:
        return None
    chance, best_chance = env.chance_to_meet(prizes), np.mean([prizes[episode].any() for episode in env.episodes])
    if chance >= RARE or best_chance < OFTEN:
        return None
    next_rewards = np.where(env.legal, env.mean_by_action(mdp.rewards), -np.inf)
    greedy = np.isclose(next_rewards, next_rewards.max(axis=1, keepdims=True))
    if env.chance_to_meet(prizes, greedy / greedy.sum(axis=1, keepdims=True)) >= GUIDED:
        return None
    return Finding(
        "rare-reward",
        f"The best policy is after {prize}. Random play meets that with a chance of {chance:.2g} in an episode of "
        f"up to {counted(env.steps, 'step')}, or once in {number(1 / max(chance, 1e-300))} episodes, and no other "
        "reward shows the way. An agent that explores at random will have nothing to learn from.",
        RARE_REWARD_ADVICE,
    )


def discount_changes_policy(env: SolvedEnv) -> Finding | None:
    """The best policy at the usual discount earns clearly less than the best."""
    discounted = solve(env.model, USUAL_GAMMA, env.horizon)
    if (earned := env.score(discounted)) >= env.optimal - CLEAR_LOSS * env.stake:
        return None
    enough = (
        g for g in (0.999, 0.9999) if env.score(solve(env.model, g, env.horizon)) >= env.optimal - env.stake / 100
    )
    worth = ExactScorer(env.model, USUAL_GAMMA, env.horizon)(env.best)
    return Finding(
        "discount-changes-policy",
        f"Most agents discount with gamma={USUAL_GAMMA}. The best policy for that discount earns {number(earned)}, "
        f"where {number(env.optimal)} is possible. Discounted, it is worth {number(discounted.start_value)} and the "
        f"better policy only {number(worth)}, since a reward 100 steps away counts for {USUAL_GAMMA**100:.0%}.",
        f"Train with gamma={next(enough, 1.0)}, or make the late rewards and penalties larger or sooner.",
    )


def outside_space(env: SolvedEnv) -> Finding | None:
    """Some state that can be reached, however seldom, has an observation outside the space."""
    states = () if env.model.observe is None else np.unique(env.looks[env.seen])
    outside = (outside_finding(env.observation(s), env.model.observation_space, "Some episodes give") for s in states)
    return next(filter(None, outside), None)


def _share(chance: float) -> str:
    return f"{100 * chance:.3g}%"


OF_REWARDS_AND_ENDINGS = (reward_loop, no_ending, rare_reward, discount_changes_policy)
