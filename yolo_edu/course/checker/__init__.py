"""Checking a learner's answer to an exercise, and saving it for their own detector."""
