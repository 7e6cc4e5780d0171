SELECT job_id, user_email, SUM(period_slot_ms) / 1000 AS slot_seconds,
  MAX(period_shuffle_ram_usage_ratio) AS peak_shuffle
FROM `region-us`.INFORMATION_SCHEMA.JOBS_TIMELINE_BY_PROJECT
WHERE job_creation_time >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 DAY)
  AND period_start >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 HOUR)
  AND IFNULL(statement_type, '') != 'SCRIPT'
GROUP BY 1, 2
ORDER BY slot_seconds DESC
LIMIT 20
