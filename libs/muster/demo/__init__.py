"""The story that `make demo` tells. Everything that it shows is read back from Kubernetes."""

from muster.demo.stage import DemoError, JobView, Stage
from muster.demo.story import Scene, story

__all__ = ["DemoError", "JobView", "Scene", "Stage", "story"]
