-- Queues, slots and shuffle by second, then each minute's peak or sum. A minute has one row for the whole
-- project, and one for each share of it: a principal's statements of one type in one reservation.
WITH by_share AS (
  SELECT
    {project} AS owner,
    reservation_id,
    user_email AS principal,
    statement_type,
    UNIX_SECONDS(period_start) AS unix_second,
    MIN(UNIX_SECONDS(job_creation_time)) AS created,
    COUNTIF(state = 'PENDING') AS pending,
    -- These columns tell queries from other jobs, so job_type need not be paid for.
    COUNTIF(state = 'PENDING' AND priority = 'INTERACTIVE') AS queued_interactive,
    COUNTIF(state = 'PENDING' AND priority = 'BATCH' AND statement_type IS NOT NULL) AS queued_batch,
    -- A script repeats the slots and shuffle of its statements.
    SUM(IF(IFNULL(statement_type, '') != 'SCRIPT', period_slot_ms, 0)) AS slot_ms,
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
  GROUP BY 1, 2, 3, 4, 5
),
by_second AS (
  SELECT
    owner,
    is_share,
    IF(is_share, reservation_id, NULL) AS share_reservation,
    IF(is_share, principal, NULL) AS share_principal,
    IF(is_share, statement_type, NULL) AS share_statement,
    unix_second,
    MIN(created) AS second_created,
    SUM(pending) AS second_pending,
    SUM(queued_interactive) AS second_interactive,
    SUM(queued_batch) AS second_batch,
    SUM(IF(reservation_id IS NULL AND statement_type IS NOT NULL, slot_ms, 0)) AS second_on_demand,
    SUM(IF(reservation_id IS NOT NULL, slot_ms, 0)) AS second_reserved,
    SUM(shuffle) AS second_shuffle
  FROM by_share
  CROSS JOIN UNNEST([FALSE, TRUE]) AS is_share
  WHERE NOT is_share OR slot_ms > 0 OR shuffle > 0
  GROUP BY 1, 2, 3, 4, 5, 6
)
SELECT
  owner,
  is_share,
  share_reservation,
  share_principal,
  share_statement,
  unix_second - MOD(unix_second, 60) AS bucket,
  MIN(second_created) AS first_created,
  MAX(second_pending) AS peak_pending,
  MAX(second_interactive) AS peak_interactive,
  MAX(second_batch) AS peak_batch,
  SUM(second_on_demand) AS on_demand_slot_ms,
  SUM(second_reserved) AS reserved_slot_ms,
  MAX(second_shuffle) AS peak_shuffle
FROM by_second
GROUP BY 1, 2, 3, 4, 5, 6
