"""Prefect tasks, one stage a file, and what they share."""
