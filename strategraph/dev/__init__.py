"""The server behind `strategraph dev`. It needs the extra `web`, and nothing in it is public."""
