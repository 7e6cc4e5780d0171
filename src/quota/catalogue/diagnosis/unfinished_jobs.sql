SELECT user_email, state, priority, IFNULL(statement_type, job_type) AS kind,
  COUNT(*) AS jobs, MIN(creation_time) AS oldest,
  ARRAY_AGG(job_id ORDER BY creation_time LIMIT 3) AS oldest_jobs
FROM `region-us`.INFORMATION_SCHEMA.JOBS_BY_PROJECT
WHERE creation_time >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 2 DAY)
  AND state != 'DONE'
GROUP BY 1, 2, 3, 4
ORDER BY jobs DESC
