"""Probes: questions that a colleague who took over at some turn would need answered."""
