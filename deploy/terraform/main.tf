locals {
  project_id_pattern = "^([a-z0-9.-]+:)?[a-z][a-z0-9-]*[a-z0-9]$"
  log_view_pattern   = "^(?P<parent>projects/[^/]+)/locations/(?P<location>[^/]+)/buckets/(?P<bucket>[^/]+)/views/(?P<name>[^/]+)$"

  optional_sources = {
    cloud_quotas      = { default = true, api = "cloudquotas.googleapis.com" }
    monitoring        = { default = true, api = "monitoring.googleapis.com" }
    reservations      = { default = true, api = "bigqueryreservation.googleapis.com" }
    audit_log         = { default = false, api = "logging.googleapis.com" }
    audit_data_access = { default = false, api = "logging.googleapis.com" }
  }
  enabled          = { for name, source in local.optional_sources : name => lookup(var.sources, name, source.default) == true }
  reads_audit_logs = local.enabled.audit_log || local.enabled.audit_data_access
}

resource "google_service_account" "exporter" {
  project      = var.billing_project
  account_id   = var.account_id
  display_name = "BigQuery quota exporter"
  description  = "Reads BigQuery's metadata to measure quotas. Its roles cannot read the rows of a table."

  depends_on = [google_project_service.api]
}

resource "google_service_account_iam_member" "workload_identity" {
  count = var.workload_identity == null ? 0 : 1

  service_account_id = google_service_account.exporter.name
  role               = "roles/iam.workloadIdentityUser"
  member = format(
    "serviceAccount:%s.svc.id.goog[%s/%s]",
    var.workload_identity.project, var.workload_identity.namespace, var.workload_identity.service_account,
  )
}
