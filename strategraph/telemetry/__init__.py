"""Runs as OpenTelemetry spans."""

from strategraph.telemetry.listener import OpenTelemetry

__all__ = ["OpenTelemetry"]
