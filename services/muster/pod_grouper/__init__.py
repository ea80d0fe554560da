"""The pod-grouper: turns pods and their owners into gangs."""
