SELECT user_email, COUNT(*) AS queries,
  SUM(total_bytes_billed) / POW(1024, 4) AS tib_billed,
  ARRAY_AGG(job_id ORDER BY total_bytes_billed DESC LIMIT 3) AS largest_jobs
FROM `region-us`.INFORMATION_SCHEMA.JOBS_BY_PROJECT
WHERE creation_time >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 DAY)
  AND IFNULL(job_type, 'QUERY') = 'QUERY'
  AND IFNULL(statement_type, '') != 'SCRIPT'
  AND reservation_id IS NULL
GROUP BY 1
ORDER BY tib_billed DESC
LIMIT 20
