"""UIDs for objects that no API server has named."""

from uuid import NAMESPACE_URL, uuid5


def derived_uid(kind: str, namespace: str, name: str) -> str:
    """The same for the same object, in any process."""
    return str(uuid5(NAMESPACE_URL, f"muster.dev/{kind}/{namespace}/{name}"))
