"""Strategies, their edits and their validation. Internal: import the public names from `strategraph`."""
