"""Runs on each GPU node and reports its devices. Whole-GPU scheduling never waits for it."""
