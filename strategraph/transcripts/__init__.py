"""Recorded agent runs, read from the formats that agents write. docs/transcripts.md lists them."""
