"""All that exists to work with Stable-Baselines3's scripts and tools. None of it imports SB3 unless the caller has."""
