# For Compose and the chart, which narrows each `job` matcher to its release.
# docs/runbook.md has an entry for each alert.
groups:
  - name: streamfuse.flow
    rules:
      - alert: StreamfuseDown
        expr: |
          max by (namespace, job) (streamfuse_ready{job="streamfuse"}) == 0
          or absent(streamfuse_ready{job="streamfuse"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica is in the consumer group, so nothing is fused.

      - alert: StreamfuseNoOutput
        expr: |
          (
            sum by (namespace, job) (
              rate(streamfuse_records_total{job="streamfuse", outcome!~"muted|uncovered"}[2m])
            ) > 0
            or max by (namespace, job) (streamfuse_lag_records{job="streamfuse"}) > 1000
          )
          unless sum by (namespace, job) (rate(streamfuse_frames_total{job="streamfuse"}[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Records are coming in, but no frame is published.

      - alert: StreamfuseNoInput
        expr: |
          sum by (namespace, job) (
            rate(streamfuse_records_total{job="streamfuse", outcome!~"muted|uncovered"}[2m])
          ) == 0
          and max by (namespace, job) (streamfuse_ready{job="streamfuse"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No source is sending anything.

      - alert: StreamfuseReconnecting
        expr: sum by (namespace, job) (rate(streamfuse_recoveries_total{job="streamfuse"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Kafka failures keep sending a replica back to its last checkpoint.

      - alert: StreamfuseCorruptPartition
        expr: max by (namespace, job) (streamfuse_corrupt_partitions{job="streamfuse"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: An input partition is paused at a corrupt batch.

      # A replica counts these as it starts, often before its first scrape, where `increase` is blind.
      - alert: StreamfuseExpiredRecords
        expr: |
          sum by (namespace, job, topic) (
            increase(streamfuse_expired_records_total{job="streamfuse"}[30m]) > 0
            or (
              streamfuse_expired_records_total{job="streamfuse"} > 0
              unless streamfuse_expired_records_total{job="streamfuse"} offset 30m
            )
          )
        labels: {severity: warning}
        annotations:
          summary: Kafka deleted records of {{ $labels.topic }} before they were read.

      - alert: StreamfuseChangeRefused
        expr: max by (namespace, job) (streamfuse_change_refused{job="streamfuse"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The settings or the model on disk were refused, and a restart may fail on them.

      - alert: StreamfuseMisplacedKeys
        expr: max by (namespace, job) (streamfuse_misplaced_sources{job="streamfuse"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A source's keys contradict kafka.copartitioned.

      # Absent while no replica is in the group, when nothing is known of the cameras.
      - record: job:streamfuse_quiet_streams:sum
        expr: |
          sum by (namespace, job) (
            streamfuse_quiet_streams{job="streamfuse"} and streamfuse_ready{job="streamfuse"} == 1
          )

      # The last count holds through an outage, and the alert through a handover between replicas.
      - alert: StreamfuseCameraQuiet
        expr: last_over_time(job:streamfuse_quiet_streams:sum{job="streamfuse"}[1d]) > 0
        for: 3m
        keep_firing_for: 2m
        labels: {severity: warning}
        annotations:
          summary: No source is sending on {{ $value }} of the streams.

  - name: streamfuse.delay
    rules:
      # Three times, since the quantile can be off by the width of a bucket.
      - alert: StreamfuseHighLatency
        expr: |
          histogram_quantile(0.95, sum by (namespace, job, le) (
            rate(streamfuse_latency_seconds_bucket{job="streamfuse"}[5m])
          ))
          > 1 + 3 * max by (namespace, job) (streamfuse_timeout_seconds{job="streamfuse"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One frame in twenty takes over {{ $value | humanizeDuration }} to be published.

      # By the worst replica, which is right whether or not the input is copartitioned.
      - alert: StreamfuseLagging
        expr: |
          max by (namespace, job) (
            sum by (namespace, job, instance) (streamfuse_lag_records{job="streamfuse"}) > 1000
            > 30 * sum by (namespace, job, instance) (
              rate(streamfuse_records_total{job="streamfuse"}[5m])
            )
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A replica is {{ $value | humanize }} records behind.

      - alert: StreamfuseOverflow
        expr: |
          sum by (namespace, job) (
            rate(streamfuse_frames_total{job="streamfuse", closed="overflow"}[2m])
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Frames are closed early because too many are open.

  - name: streamfuse.sources
    rules:
      # Muted and shadow sources are absent from it, and so raise no alert.
      - record: source:streamfuse_fused:info
        expr: |
          1 - max by (namespace, job, source) (
            streamfuse_source_muted{job="streamfuse"} + streamfuse_source_shadow{job="streamfuse"}
          ) == 1

      - record: source:streamfuse_drift:avg30m
        labels: {of: agreement}
        expr: |
          avg by (namespace, job, source) (
            avg_over_time(streamfuse_agreement_drift{job="streamfuse"}[30m])
          )

      - record: source:streamfuse_drift:avg30m
        labels: {of: confidence}
        expr: |
          avg by (namespace, job, source) (
            avg_over_time(streamfuse_confidence_drift{job="streamfuse"}[30m])
          )

      # It names no source: one that was not due is also counted in a frame that another left partial.
      - alert: StreamfusePartialFrames
        expr: |
          max by (namespace, job) (
            sum by (namespace, job, source) (rate(streamfuse_missing_total{job="streamfuse"}[5m]))
            and source:streamfuse_fused:info{job="streamfuse"}
          )
          / sum by (namespace, job) (rate(streamfuse_frames_total{job="streamfuse"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A source is missing from {{ $value | humanizePercentage }} of the frames.

      # A source with `silence: empty` may be silent on a stream without being missing.
      - alert: StreamfuseSourceSilent
        expr: |
          (
            sum by (namespace, job, source) (streamfuse_silent_streams{job="streamfuse"}) > 0
            or min by (namespace, job, source) (streamfuse_source_quiet_seconds{job="streamfuse"}) > 60
          )
          and sum by (namespace, job, source) (rate(streamfuse_missing_total{job="streamfuse"}[2m])) > 0
          and source:streamfuse_fused:info{job="streamfuse"}
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} has stopped sending on streams that are live.

      - alert: StreamfuseSourceNeverMatches
        expr: |
          sum by (namespace, job, source) (streamfuse_unmatched_streams{job="streamfuse"}) > 0
          and source:streamfuse_fused:info{job="streamfuse"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} is out of step with the others on {{ $value }} of the streams.

      - alert: StreamfuseInvalidRecords
        expr: |
          sum by (namespace, job, source) (rate(streamfuse_records_total{
            job="streamfuse", outcome=~"malformed|invalid|too_large|too_many_streams|misplaced"
          }[5m]))
          / sum by (namespace, job, source) (rate(streamfuse_records_total{job="streamfuse"}[5m])) > 0.01
          and source:streamfuse_fused:info{job="streamfuse"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} has {{ $value | humanizePercentage }} of its records rejected.

      - alert: StreamfuseInvalidBoxes
        expr: |
          sum by (namespace, job, source) (rate(streamfuse_dropped_boxes_total{job="streamfuse"}[5m]))
          / sum by (namespace, job, source) (rate(streamfuse_records_total{job="streamfuse"}[5m])) > 0.5
          and source:streamfuse_fused:info{job="streamfuse"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} sends {{ $value | humanize }} invalid boxes a record.

      # Without an alarm, a low weight is the operator's choice, or that of a near-copy.
      - alert: StreamfuseWeightAtFloor
        expr: |
          sum by (namespace, job, source) (
            streamfuse_alarmed_streams{job="streamfuse", alarm!="disputed"}
          ) > 0
          and min by (namespace, job, source) (streamfuse_least_weight{job="streamfuse"}) < 0.001
          and source:streamfuse_fused:info{job="streamfuse"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} has lost its weight on {{ $value }} of the streams.

      - alert: StreamfuseSourcesDisagree
        expr: |
          max by (namespace, job) (
            sum by (namespace, job, source) (
              streamfuse_alarmed_streams{job="streamfuse", alarm="disputed"}
            ) > 0
            and source:streamfuse_fused:info{job="streamfuse"}
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No two sources agree on {{ $value }} of the streams.

      # Against the day before too, since another scene than the model's, or nightfall, is no fault.
      - alert: StreamfuseDrift
        expr: |
          abs(source:streamfuse_drift:avg30m{job="streamfuse"}) > 0.15
          and abs(
            source:streamfuse_drift:avg30m{job="streamfuse"}
            - source:streamfuse_drift:avg30m{job="streamfuse"} offset 1d
          ) > 0.15
          and ignoring (of) source:streamfuse_fused:info{job="streamfuse"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.of }} of source {{ $labels.source }} is far from the model's and from yesterday's.

      - alert: StreamfuseVersionMismatch
        expr: |
          max by (namespace, job, source) (streamfuse_version_mismatch{job="streamfuse"}) == 1
          and source:streamfuse_fused:info{job="streamfuse"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} runs a version that the model was not fitted on.
