"""Checkpoints, the network, and the back ends that run it."""
