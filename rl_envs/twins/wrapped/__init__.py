"""Twins of wrappers. Each goes around the twin of the env inside it, and its dynamics around that twin's dynamics.

They compute in the types that NumPy would and in the same order, so that they agree with the wrappers to the last bit.
"""

from gymnasium import wrappers

from rl_envs.twins.wrapped.actions import ClipActionTwin, RescaleActionTwin
from rl_envs.twins.wrapped.base import WrapperTwin
from rl_envs.twins.wrapped.observations import (
    FlattenTwin,
    FrameStackTwin,
    NormalizeObservationTwin,
    RescaleObservationTwin,
    TimeAwareTwin,
)
from rl_envs.twins.wrapped.rewards import ClipRewardTwin, NormalizeRewardTwin

WRAPPER_TWINS: dict[type, type[WrapperTwin]] = {
    wrappers.ClipAction: ClipActionTwin,
    wrappers.RescaleAction: RescaleActionTwin,
    wrappers.ClipReward: ClipRewardTwin,
    wrappers.NormalizeReward: NormalizeRewardTwin,
    wrappers.FlattenObservation: FlattenTwin,
    wrappers.RescaleObservation: RescaleObservationTwin,
    wrappers.NormalizeObservation: NormalizeObservationTwin,
    wrappers.TimeAwareObservation: TimeAwareTwin,
    wrappers.FrameStackObservation: FrameStackTwin,
}
