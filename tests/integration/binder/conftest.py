from tests.support.binding import binder, binder_kubeconfig, cluster, elect  # noqa: F401
from tests.support.parts import bus, connect, kube, namespace, permissions, serve, start  # noqa: F401
