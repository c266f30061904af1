"""All the matplotlib code, in one style."""
