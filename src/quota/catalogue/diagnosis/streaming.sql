SELECT start_timestamp, dataset_id, table_id, error_code,
  SUM(total_requests) AS requests,
  SUM(total_rows) / 60 AS rows_a_second,
  SUM(total_input_bytes) / 60e6 AS mb_a_second
FROM `region-us`.INFORMATION_SCHEMA.STREAMING_TIMELINE_BY_PROJECT
WHERE start_timestamp >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 HOUR)
GROUP BY 1, 2, 3, 4
ORDER BY start_timestamp DESC, mb_a_second DESC
