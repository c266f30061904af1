"""Settings that change while an agent learns: by progress, by episode or by visit count."""

from rl_agents.schedules.kinds import Clock, EpisodeSchedule, LinearSchedule, Rate, Schedule, VisitSchedule

__all__ = ["Clock", "EpisodeSchedule", "LinearSchedule", "Rate", "Schedule", "VisitSchedule"]
