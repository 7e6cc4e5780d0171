SELECT destination_table.dataset_id, destination_table.table_id, user_email,
  statement_type, state, COUNT(*) AS jobs, MIN(creation_time) AS oldest
FROM `region-us`.INFORMATION_SCHEMA.JOBS_BY_PROJECT
WHERE creation_time >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 DAY)
  AND statement_type IN ('INSERT', 'UPDATE', 'DELETE', 'MERGE')
  AND state != 'DONE'
GROUP BY 1, 2, 3, 4, 5
ORDER BY jobs DESC
