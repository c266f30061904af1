"""Settings that change while an agent learns: by progress, by step, by episode or by visit count."""

from rl_agents.schedules.kinds import (
    Clock,
    EpisodeSchedule,
    LinearSchedule,
    Rate,
    Schedule,
    StepSchedule,
    VisitSchedule,
)

__all__ = ["Clock", "EpisodeSchedule", "LinearSchedule", "Rate", "Schedule", "StepSchedule", "VisitSchedule"]
