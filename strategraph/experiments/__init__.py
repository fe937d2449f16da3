"""Compare strategies on recorded runs, and confirm the result live."""
