"""The classes that users call: thin shells of settings, checks and SB3's interface around the rules."""

FAMILIES = "prediction", "value", "off_policy", "batch", "model_based", "policy", "deep", "bandits"
"""The modules that hold the built-in agents. Each is imported when it is first needed."""
