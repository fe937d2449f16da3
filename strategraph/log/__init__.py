"""A session's log, and all that is derived from it. Internal: import the public names from `strategraph`."""
