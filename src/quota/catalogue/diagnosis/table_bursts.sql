SELECT destination_table.dataset_id, destination_table.table_id, user_email,
  TIMESTAMP_SECONDS(DIV(UNIX_SECONDS(end_time), 10) * 10) AS ten_seconds,
  COUNT(*) AS jobs
FROM `region-us`.INFORMATION_SCHEMA.JOBS_BY_PROJECT
WHERE creation_time >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 6 HOUR)
  AND NOT REGEXP_CONTAINS(destination_table.dataset_id, r'^_(script)?[0-9a-f]{40}$')
  AND state = 'DONE'
GROUP BY 1, 2, 3, 4
ORDER BY jobs DESC
LIMIT 20
