"""A function as a tool: its schema, arguments and results. Internal: import the public names from `strategraph`."""
