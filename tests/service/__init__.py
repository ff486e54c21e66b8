"""The scenarios behind docs/guarantees.md. Each has a test that is named by its number.

All run on the in-memory log, and those marked (K) also as real processes on Apache Kafka.

   1. Ids restart, in one source 2 s before the other: a new epoch; old and new never mix, and
      neither loses a frame.
   2. Ids 0 to 99 twice; one old id again: one restart; one late record.
   3. A source sends 2 of 100 frames: 100 frames, its silence read as its setting says.
   4. Strides of 1, 3 and 30: no wait, no loss of weight.
   5. One record, then nothing: one partial frame at the deadline. (K)
   6. 10,000 frames waiting, one topic far ahead: as live, with at most 400 open. (K)
   7. The output blocked, or the process stalled, for three timeouts: nothing late. (K)
   8. A record dated 2099, id 2^62, a clock 5 minutes fast: other frames unaffected.
   9. The owner killed between a frame's records: published whole. (K)
  10. 1, 4, then 2 replicas under load, also copartitioned: every frame once, whole. (K)
  11. Three keyings on 6, 8 and 3 partitions, 3 replicas: every frame once, whole. (K)
  12. Truncated, null, NaN, unequal lists, a 2 GB length: dead letters; the stream goes on. (K)
  13. 100,000 empty polls; 100,000 streams used once: bounded memory and series.
  14. The broker down past the session timeout: output resumes, nothing lost. (K)
  15. SIGTERM while the broker is down: exits in time, nothing lost. (K)
  16. Ids 1,000 ahead; a misspelt stream: a warning with the cause, and a gauge.
  17. Every connection cut every second or two: nothing lost. (K)
  18. The owner stopped past its session, then resumed: a clean run, after the discard rule. (K)
  19. A rolling restart with a new source and model: nothing lost or repeated. (K)
  20. Retention passes the checkpoint: a warning and a count. (K)
  21. A source on every fifth frame, four frames late; the owner killed: its records are used, and
      the ids go on. (K)
  22. A person walks from one camera of a floor to the next: one id. (K)
"""
