locals {
  called_apis = concat(
    ["bigquery.googleapis.com"],
    [for name, source in local.optional_sources : source.api if local.enabled[name]],
  )

  # Google can require an API both in the project that is read and in the caller's own. The projects of a folder or
  # an organization are not known here, so they are left as they are.
  apis = setunion(
    setproduct(setunion([var.billing_project], var.projects), local.called_apis),
    [for project in var.administration_projects : [project, local.optional_sources.reservations.api] if local.enabled.reservations],
    [[var.billing_project, "iam.googleapis.com"]],
    var.workload_identity == null ? [] : [[var.workload_identity.project, "iamcredentials.googleapis.com"]],
  )
}

resource "google_project_service" "api" {
  for_each = { for pair in local.apis : join(" ", pair) => pair if var.enable_apis }

  project = each.value[0]
  service = each.value[1]

  # Other workloads may rely on the same API.
  disable_on_destroy = false
}
