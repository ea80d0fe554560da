"""Consumption reports and metrics over time, read from what the recorder has stored."""
