"""Choosing and starting a session, running kernels, storing frames: all that differs by engine."""
