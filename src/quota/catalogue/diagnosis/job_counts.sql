SELECT user_email, IFNULL(statement_type, job_type) AS kind, COUNT(*) AS jobs,
  COUNTIF(error_result.reason IS NOT NULL) AS failed,
  SUM(total_bytes_processed) / POW(1024, 4) AS tib_processed
FROM `region-us`.INFORMATION_SCHEMA.JOBS_BY_PROJECT
WHERE creation_time >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 DAY)
GROUP BY 1, 2
ORDER BY jobs DESC
LIMIT 20
