"""Systems with known equations, and their trajectories, to try methods on and to test them."""

from switchfit.datasets.contact import ContactDataset, acrobot, soft_wall_cartpole
from switchfit.datasets.dataset import Dataset, add_noise
from switchfit.datasets.hybrid import (
    bouncing_ball,
    relay,
    sampled_tank,
    thermostat,
    timed_converter,
)
from switchfit.datasets.paper import PaperVariant, paper_system, paper_variant, paper_variants
from switchfit.datasets.random_automata import random_automaton
from switchfit.datasets.random_systems import RandomSystem, random_system

__all__ = [
    "ContactDataset",
    "Dataset",
    "PaperVariant",
    "RandomSystem",
    "acrobot",
    "add_noise",
    "bouncing_ball",
    "paper_system",
    "paper_variant",
    "paper_variants",
    "random_automaton",
    "random_system",
    "relay",
    "sampled_tank",
    "soft_wall_cartpole",
    "thermostat",
    "timed_converter",
]
