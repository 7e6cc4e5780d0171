SELECT end_time, job_id, user_email, error_result.reason, error_result.message
FROM `region-us`.INFORMATION_SCHEMA.JOBS_BY_PROJECT
WHERE creation_time >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 DAY)
  AND error_result.reason IS NOT NULL
ORDER BY end_time DESC
LIMIT 100
