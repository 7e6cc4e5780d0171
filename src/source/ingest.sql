-- Requests by table and outcome, from either ingestion view: by the minute, or by five if older.
SELECT
  {project} AS owner,
  dataset_id,
  table_id,
  error_code,
  UNIX_SECONDS(start_timestamp) - MOD(
    UNIX_SECONDS(start_timestamp),
    IF(start_timestamp >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL @detail_seconds SECOND), 60, 300)
  ) AS bucket,
  SUM(total_requests) AS request_count,
  SUM(total_rows) AS row_count,
  SUM(total_input_bytes) AS byte_count
FROM {view}
WHERE start_timestamp >= @since
  AND start_timestamp >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1450 MINUTE)
GROUP BY 1, 2, 3, 4, 5
