"""The types that cross a boundary: Kubernetes objects, Muster's resources and the messages on the bus."""
