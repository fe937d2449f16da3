"""Live experiments: tasks x variants x repeats against real models."""

from strategraph.experiments.live.experiment import Experiment
from strategraph.experiments.live.experiment_results import ExperimentResults

__all__ = ["Experiment", "ExperimentResults"]
