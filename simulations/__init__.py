"""A simulated grocery shop whose true response to a recommender is known."""

from simulations.design import Design
from simulations.errors import SimulationError
from simulations.experiment import run_experiment
from simulations.history import purchase_log
from simulations.scenario_files import load_scenario

__all__ = ["Design", "SimulationError", "load_scenario", "purchase_log", "run_experiment"]
