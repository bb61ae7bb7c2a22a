"""Decides which backend runs each layer, how tensors cross, and where they lie in memory."""

from armnn.optimizer.layout import PackingStrategy, SeparateStrategy
from armnn.optimizer.network import OptimizedNetwork, Plan, optimize, take_plan
from armnn.optimizer.placement import Placement
from armnn.optimizer.selection import create_backend
from armnn.optimizer.steps import Step
from armnn.optimizer.transfers import Transfer

__all__ = [
    "OptimizedNetwork",
    "PackingStrategy",
    "Placement",
    "Plan",
    "SeparateStrategy",
    "Step",
    "Transfer",
    "create_backend",
    "optimize",
    "take_plan",
]
