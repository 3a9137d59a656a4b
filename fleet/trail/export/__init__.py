"""Exporting records: JSON lines, CSV and OTLP, and delivery to an OpenTelemetry collector."""
