SELECT start_timestamp, dataset_id, table_id, stream_type, error_code,
  SUM(total_requests) AS requests,
  SUM(total_input_bytes) / 60e6 AS mb_a_second
FROM `region-us`.INFORMATION_SCHEMA.WRITE_API_TIMELINE_BY_PROJECT
WHERE start_timestamp >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 HOUR)
GROUP BY 1, 2, 3, 4, 5
ORDER BY start_timestamp DESC, mb_a_second DESC
