"""Trains the controller's policies on a simulator fitted to recordings: docs/trainer.md."""
