"""Stands in for the kubelet of every Node annotated `muster.dev/simulated: "true"`. No container ever runs."""
