"""The settings that commands share with an installation, read from its Helm values file."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from muster.cli.errors import Exit, fail, fail_on
from muster.proto.units import InvalidFieldError


class HelmValues(NamedTuple):
    file: Path | None = None
    workload_kinds: Any = None
    """`extraWorkloadKinds`. None without a file."""
    accelerators: Any = ()
    restrict_scheduling: bool = False

    def configure_accelerators(self) -> None:
        """Have this process count those of `MUSTER_ACCELERATORS`, or else those of the file."""
        from muster.pipeline.accounting import accelerators

        entries = [entry for entry in os.environ.get("MUSTER_ACCELERATORS", "").split(",") if entry.strip()]
        listed = self.accelerators if isinstance(self.accelerators, list | tuple) else [self.accelerators]
        source = "MUSTER_ACCELERATORS" if entries else f"{self.file}: accelerators"
        with fail_on(InvalidFieldError, prefix=source, code=Exit.USAGE):
            accelerators.configure(entries or map(str, listed))


def use_values(file: Path | None) -> HelmValues:
    """Read `--values`, and register its `extraWorkloadKinds` in this process."""
    if not file:
        return HelmValues()
    from muster.tools.manifests.conversion import plain
    from muster.tools.manifests.documents import ManifestError, read_documents
    from muster.workloads.kinds import set_extra_kinds

    values: dict[str, Any] = {}
    with fail_on(ManifestError), fail_on(InvalidFieldError, prefix=str(file)):
        for name, document in read_documents([file]):
            if not isinstance(document, dict) or "apiVersion" in document:
                fail(f"{name}: expected the values of Muster's Helm chart")
            values |= plain(document)
        set_extra_kinds(kinds := values.get("extraWorkloadKinds") or [])
    return HelmValues(file, kinds, values.get("accelerators") or (), values.get("restrictScheduling") is True)
