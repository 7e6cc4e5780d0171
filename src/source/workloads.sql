(
  -- The jobs of the given tables and projects, each with the workload that its labels name.
  WITH labelled AS (
    SELECT
      project_id,
      job_id,
      parent_job_id,
      user_email,
      principal_subject,
      job_type,
      statement_type,
      continuous,
      priority,
      state,
      reservation_id,
      creation_time,
      start_time,
      end_time,
      destination_table,
      error_result,
      total_bytes_billed,
      total_bytes_processed,
      total_modified_partitions,
      CONCAT(
        destination_table.project_id, '.', destination_table.dataset_id, '.',
        SPLIT(destination_table.table_id, '$')[SAFE_OFFSET(0)]
      ) IN UNNEST(@tables) AS is_wanted_table,
      -- Keys and values hold neither a comma nor an equals sign, so they can be searched as one text.
      (SELECT STRING_AGG(CONCAT(',', label.key, '=', label.value), '') FROM UNNEST(labels) AS label) AS label_text
    FROM {labelled_view}
    WHERE creation_time >= TIMESTAMP_SUB(LEAST(@until, CURRENT_TIMESTAMP()), INTERVAL @retention_seconds SECOND)
      AND creation_time < @created_until
  ),
  named AS (
    SELECT *, IF(label_text IS NULL, NULL, COALESCE({names})) AS own_workload FROM labelled
  ),
  inherited AS (
    SELECT
      *,
      MAX(IF(parent_job_id IS NULL, own_workload, NULL)) OVER (
        PARTITION BY project_id, IFNULL(parent_job_id, job_id)
      ) AS script_workload
    FROM named
  )
  SELECT
    * EXCEPT (destination_table),
    -- A project's other tables would only multiply the rows.
    IF(is_wanted_table, destination_table, NULL) AS destination_table,
    IFNULL(own_workload, script_workload) AS workload
  FROM inherited
  WHERE is_wanted_table OR project_id IN UNNEST(@projects)
)
