"""The step loop, the log and the tools. Internal: import the public names from `strategraph`."""
