-- A pod's wait is a row of its own, which holds nothing: from the pod's creation until it starts or is deleted.
ALTER TABLE usage_pods
    ADD node text NOT NULL DEFAULT '',
    ADD waiting boolean NOT NULL DEFAULT false,
    DROP CONSTRAINT usage_pods_pkey,
    ADD PRIMARY KEY (cluster_id, id, waiting);
INSERT INTO usage_pods
SELECT cluster_id, id, workload_id, account_id, 0, 0, 0, 0, 0, started_ms - waited_ms, started_ms, changed_ms,
    started_ms - waited_ms, '', true
FROM usage_pods WHERE waited_ms > 0;
CREATE INDEX usage_pods_of_node ON usage_pods (cluster_id, node, started_ms) WHERE node <> '';

ALTER TABLE usage_quarters ADD waiting_ms float8 NOT NULL DEFAULT 0;
UPDATE usage_quarters SET waiting_ms = waited_ms WHERE waited_ms > 0;

-- A sample is of one pod.
ALTER TABLE usage_samples
    ADD pod_id text NOT NULL DEFAULT '',
    ADD node text NOT NULL DEFAULT '',
    DROP CONSTRAINT usage_samples_pkey,
    ADD PRIMARY KEY (cluster_id, workload_id, at_ms, pod_id, account_id);
CREATE INDEX usage_samples_by_time ON usage_samples (cluster_id, at_ms);
CREATE INDEX usage_samples_of_node ON usage_samples (cluster_id, node, at_ms);

-- A bare pod is preempted once at most, however that is learned.
ALTER TABLE usage_preemptions ADD bare boolean NOT NULL DEFAULT false;
CREATE UNIQUE INDEX usage_preemptions_once ON usage_preemptions (cluster_id, workload_id) WHERE bare;
CREATE INDEX workload_events_of_evictions ON workload_events (cluster_id, stored_at) WHERE reason = 'Evicted';

-- `report` is what the API gives of it, as JSON. Its file is worked out when it is asked for.
CREATE TABLE saved_reports (
    cluster_id text NOT NULL,
    owner text NOT NULL,
    id text NOT NULL,
    report text NOT NULL,
    PRIMARY KEY (cluster_id, owner, id)
);
