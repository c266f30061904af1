"""Learning from a log of steps, in the forms in which people keep one."""
