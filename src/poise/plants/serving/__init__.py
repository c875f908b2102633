"""A simulated plant behind a real endpoint on this machine, to rehearse on."""

from poise.plants.serving.server import ENDPOINTS, Server

__all__ = ["ENDPOINTS", "Server"]
