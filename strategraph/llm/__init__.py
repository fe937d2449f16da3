"""Messages and models. Internal: import the public names from `strategraph`."""
