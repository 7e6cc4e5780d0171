-- Queues, slots and shuffle by second, then each minute's peak or sum.
WITH by_second AS (
  SELECT
    {project} AS owner,
    UNIX_SECONDS(period_start) AS unix_second,
    MIN(UNIX_SECONDS(job_creation_time)) AS created,
    COUNTIF(state = 'PENDING') AS pending,
    -- These columns tell queries from other jobs, so job_type need not be paid for.
    COUNTIF(state = 'PENDING' AND priority = 'INTERACTIVE') AS queued_interactive,
    COUNTIF(state = 'PENDING' AND priority = 'BATCH' AND statement_type IS NOT NULL) AS queued_batch,
    -- A script repeats the slots and shuffle of its statements.
    SUM(IF(reservation_id IS NULL AND statement_type != 'SCRIPT', period_slot_ms, 0)) AS slot_ms,
    SUM(IF(IFNULL(statement_type, '') != 'SCRIPT', period_shuffle_ram_usage_ratio, 0)) AS shuffle
  FROM {view}
  WHERE job_creation_time >= @created_since
    AND job_creation_time >= TIMESTAMP_SUB(LEAST(@until, CURRENT_TIMESTAMP()), INTERVAL @reach_seconds SECOND)
    AND job_creation_time < @until
    AND period_start >= @since
    AND period_start >= TIMESTAMP_SUB(LEAST(@until, CURRENT_TIMESTAMP()), INTERVAL @retention_seconds SECOND)
    AND period_start < @until
    -- Every read leaves out the same old jobs, however far back it happens to reach.
    AND period_start < TIMESTAMP_ADD(job_creation_time, INTERVAL 24 HOUR)
  GROUP BY 1, 2
)
SELECT
  owner,
  unix_second - MOD(unix_second, 60) AS bucket,
  MIN(created) AS first_created,
  MAX(pending) AS peak_pending,
  MAX(queued_interactive) AS peak_interactive,
  MAX(queued_batch) AS peak_batch,
  SUM(slot_ms) AS on_demand_slot_ms,
  MAX(shuffle) AS peak_shuffle
FROM by_second
GROUP BY 1, 2
