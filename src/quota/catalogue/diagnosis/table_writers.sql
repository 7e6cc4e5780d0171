SELECT destination_table.dataset_id, destination_table.table_id, user_email,
  IFNULL(statement_type, job_type) AS kind, COUNT(*) AS jobs,
  SUM(total_modified_partitions) AS partitions
FROM `region-us`.INFORMATION_SCHEMA.JOBS_BY_PROJECT
WHERE creation_time >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 DAY)
  AND NOT REGEXP_CONTAINS(destination_table.dataset_id, r'^_(script)?[0-9a-f]{40}$')
GROUP BY 1, 2, 3, 4
ORDER BY GREATEST(jobs, IFNULL(partitions, 0)) DESC
LIMIT 20
