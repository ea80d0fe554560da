"""Runs the engine over admitted gangs and its own watch of pods and nodes; publishes plans and reasons."""
