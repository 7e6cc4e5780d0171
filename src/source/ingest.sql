-- Requests by table and outcome, from either ingestion view: by the minute, or by five if older.
-- A minute that had not ended at @until is left out, because its row would tell what came later.
SELECT
  {project} AS owner,
  dataset_id,
  table_id,
  error_code,
  UNIX_SECONDS(start_timestamp) - MOD(
    UNIX_SECONDS(start_timestamp),
    IF(start_timestamp >= TIMESTAMP_SUB(LEAST(@until, CURRENT_TIMESTAMP()), INTERVAL @minute_seconds SECOND), 60, 300)
  ) AS bucket,
  SUM(total_requests) AS request_count,
  SUM(total_rows) AS row_count,
  SUM(total_input_bytes) AS byte_count
FROM {view}
WHERE start_timestamp >= @since
  AND start_timestamp >= @created_since
  AND start_timestamp >= TIMESTAMP_SUB(LEAST(@until, CURRENT_TIMESTAMP()), INTERVAL @retention_seconds SECOND)
  AND start_timestamp < @created_until
  AND start_timestamp <= TIMESTAMP_SUB(@until, INTERVAL 1 MINUTE)
GROUP BY 1, 2, 3, 4, 5
