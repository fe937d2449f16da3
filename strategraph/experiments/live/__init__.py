"""Live experiments: tasks x variants x repeats against real models."""
