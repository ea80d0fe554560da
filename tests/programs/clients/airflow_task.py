"""Runs one KubernetesPodOperator without an Airflow server: NAMESPACE NAME GPUS [RUN_SECONDS]."""

import os
import sys
from datetime import UTC, datetime
from unittest.mock import MagicMock

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from kubernetes.client import V1ResourceRequirements

namespace, name, gpus, *seconds = sys.argv[1:]
operator = KubernetesPodOperator(
    task_id=name,
    name=name,
    random_name_suffix=False,
    namespace=namespace,
    image="none",
    annotations={"muster.dev/run-seconds": seconds[0]} if seconds else {},
    container_resources=V1ResourceRequirements(limits={"nvidia.com/gpu": gpus}),
    config_file=os.environ["KUBECONFIG"],
    in_cluster=False,
    kubernetes_conn_id=None,
    get_logs=False,
    startup_check_interval_seconds=1,
)
instance = MagicMock(dag_id="dag", task_id=name, map_index=-1, try_number=1)
now = datetime.now(UTC)
operator.execute({"ti": instance, "task_instance": instance, "run_id": "run", "dag": MagicMock(), "ts": str(now)})
