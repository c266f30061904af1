"""Stepping each kind of env for the stepwise loop, and noticing when someone else has."""
