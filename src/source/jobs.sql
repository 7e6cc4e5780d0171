-- Jobs, grouped by kind and by when they ended. Unfinished jobs have a NULL bucket.
-- It names no wide column: query text, job ids and labels would multiply the bytes billed.
WITH seen AS (
  SELECT
    {project} AS owner,
    user_email,
    job_type,
    statement_type,
    priority,
    state,
    reservation_id,
    parent_job_id IS NOT NULL AS in_script,
    -- Every SELECT has a hidden table of its own, which must not become a group of its own.
    STARTS_WITH(destination_table.dataset_id, '_') AS is_hidden,
    destination_table.project_id AS table_project,
    destination_table.dataset_id AS table_dataset,
    destination_table.table_id AS table_name,
    error_result.reason AS error_reason,
    error_result.location AS error_location,
    SUBSTR(error_result.message, 1, 1500) AS error_message,
    UNIX_SECONDS(creation_time) AS created,
    UNIX_SECONDS(IFNULL(start_time, creation_time)) AS started,
    state = 'PENDING' OR start_time IS NULL OR UNIX_SECONDS(start_time) > UNIX_SECONDS(creation_time) AS waited,
    IF(state = 'DONE', UNIX_SECONDS(IFNULL(end_time, creation_time)), NULL) AS ended,
    UNIX_SECONDS(CURRENT_TIMESTAMP()) AS present,
    total_bytes_billed,
    total_bytes_processed,
    total_modified_partitions
  FROM {view}
  WHERE creation_time >= @created_since
    AND creation_time >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 72 HOUR)
    AND (state = 'DONE' OR continuous IS NOT TRUE)
)
SELECT
  owner,
  user_email,
  job_type,
  statement_type,
  priority,
  state,
  reservation_id,
  in_script,
  is_hidden,
  IF(is_hidden OR table_project = owner, NULL, table_project) AS destination_project,
  IF(is_hidden, NULL, table_dataset) AS destination_dataset,
  IF(is_hidden, NULL, SPLIT(table_name, '$')[SAFE_OFFSET(0)]) AS destination_name,
  STRPOS(table_name, '$') > 0 AS decorated,
  error_reason,
  error_location,
  error_message,
  CASE
    WHEN NOT is_hidden AND ended >= present - @detail_seconds THEN ended
    WHEN ended >= present - @minute_seconds THEN ended - MOD(ended, 60)
    ELSE ended - MOD(ended, 300)
  END AS bucket,
  -- Midnight in Los Angeles is on the hour, so no group spans it.
  DIV(created, 3600) AS created_hour,
  MIN(created) AS first_created,
  MIN(started) AS first_started,
  COUNT(*) AS job_count,
  COUNTIF(waited) AS waited_count,
  SUM(IF(job_type = 'EXTRACT', total_bytes_processed, total_bytes_billed)) AS byte_count,
  SUM(GREATEST(IFNULL(total_modified_partitions, 1), 1)) AS partition_count,
  MAX(total_modified_partitions) AS most_partitions
FROM seen
WHERE ended IS NULL
  OR (
    ended >= UNIX_SECONDS(@since)
    AND ended >= present - IF(statement_type = 'CREATE_MODEL', 50, 26) * 3600
  )
GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18
