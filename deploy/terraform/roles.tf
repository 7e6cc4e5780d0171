# Each resource here adds one member to one role, so the bindings of other members stay as they are.

locals {
  member = "serviceAccount:${google_service_account.exporter.email}"

  # These roles are granted on every project, folder and organization that is watched.
  watching_roles = compact([
    "roles/bigquery.resourceViewer",
    "roles/bigquery.metadataViewer",
    local.enabled.cloud_quotas ? "roles/cloudquotas.viewer" : null,
    local.enabled.monitoring ? "roles/monitoring.viewer" : null,
  ])

  # These roles read far more than BigQuery's entries, so a folder or an organization gets a log view instead.
  audit_roles = compact([
    local.enabled.audit_log ? "roles/logging.viewer" : null,
    local.enabled.audit_data_access ? "roles/logging.privateLogViewer" : null,
  ])

  project_grants = setunion(
    [[var.billing_project, "roles/bigquery.jobUser"]],
    setproduct(var.projects, concat(local.watching_roles, local.audit_roles)),
    [for project in var.administration_projects : [project, "roles/bigquery.resourceViewer"] if local.enabled.reservations],
  )
}

resource "google_project_iam_member" "exporter" {
  for_each = { for pair in local.project_grants : join(" ", pair) => pair }

  project = each.value[0]
  role    = each.value[1]
  member  = local.member
}

resource "google_folder_iam_member" "exporter" {
  for_each = { for pair in setproduct(var.folders, local.watching_roles) : join(" ", pair) => pair }

  folder = "folders/${each.value[0]}"
  role   = each.value[1]
  member = local.member
}

resource "google_organization_iam_member" "exporter" {
  for_each = toset(var.organization == null ? [] : local.watching_roles)

  org_id = var.organization
  role   = each.value
  member = local.member
}

resource "google_logging_log_view_iam_member" "exporter" {
  for_each = { for view in var.log_views : view => regex(local.log_view_pattern, view) if local.reads_audit_logs }

  parent   = each.value.parent
  location = each.value.location
  bucket   = each.value.bucket
  name     = each.value.name
  role     = "roles/logging.viewAccessor"
  member   = local.member
}
