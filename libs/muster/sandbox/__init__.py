"""A whole Muster installation on one machine: real servers and services, with only the nodes simulated."""


class SandboxError(Exception):
    """Something that the user can put right. The message names the cause."""
