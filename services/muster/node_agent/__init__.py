"""Runs on each GPU node: reports its devices, their health and who uses them, and holds shared GPUs' users to their
limits. Whole-GPU scheduling never waits for it. Start reading at `agent.py`."""
