"""Metrics, health and the console."""
