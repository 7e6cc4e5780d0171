# The provider is mocked, so nothing here reaches Google. tests/deploy/test_terraform.py runs this file, and compares
# the roles with those that the exporter's `check` command asks for.

mock_provider "google" {
  mock_resource "google_service_account" {
    defaults = {
      email = "exporter@acme-ops.iam.gserviceaccount.com"
      name  = "projects/acme-ops/serviceAccounts/exporter@acme-ops.iam.gserviceaccount.com"
    }
  }
}

variables {
  billing_project = "acme-ops"
  projects        = ["acme-etl"]
}

run "every_role_goes_to_the_new_account" {
  variables {
    projects     = ["acme-etl", "example.com:etl"]
    folders      = ["11", "12"]
    organization = "99"
    sources      = { audit_log = true }
    log_views    = ["projects/acme-logs/locations/eu/buckets/audit/views/refusals"]
  }

  assert {
    condition = toset(concat(
      values(google_project_iam_member.exporter)[*].member,
      values(google_folder_iam_member.exporter)[*].member,
      values(google_organization_iam_member.exporter)[*].member,
      values(google_logging_log_view_iam_member.exporter)[*].member,
    )) == toset(["serviceAccount:${output.service_account_email}"])
    error_message = "A role goes to another member."
  }

  assert {
    condition     = toset(values(google_folder_iam_member.exporter)[*].folder) == toset(["folders/11", "folders/12"])
    error_message = "Each folder must get its roles."
  }

  assert {
    condition     = !anytrue(values(google_project_service.api)[*].disable_on_destroy)
    error_message = "Removing the module must leave the APIs on."
  }

  assert {
    condition     = length(google_service_account_iam_member.workload_identity) == 0
    error_message = "Nobody may act as the account unless workload_identity is set."
  }
}

run "workload_identity_lets_one_kubernetes_account_in" {
  command = plan

  variables {
    workload_identity = { project = "acme-gke", namespace = "monitoring", service_account = "quotas" }
  }

  assert {
    condition     = one(google_service_account_iam_member.workload_identity).member == "serviceAccount:acme-gke.svc.id.goog[monitoring/quotas]"
    error_message = "The member must name the cluster's project, the namespace and the ServiceAccount."
  }

  assert {
    condition     = contains(keys(google_project_service.api), "acme-gke iamcredentials.googleapis.com")
    error_message = "The cluster needs the API that issues the account's tokens."
  }
}

run "one_project_can_play_every_part" {
  command = plan

  variables {
    projects                = ["acme-ops"]
    administration_projects = ["acme-ops"]
  }

  assert {
    condition     = length(google_project_iam_member.exporter) == 5
    error_message = "A role that is needed twice must be granted once."
  }
}

run "an_administration_project_gets_one_role" {
  command = plan

  variables {
    administration_projects = ["acme-admin"]
  }

  assert {
    condition     = [for grant in google_project_iam_member.exporter : grant.role if grant.project == "acme-admin"] == ["roles/bigquery.resourceViewer"]
    error_message = "An administration project needs resourceViewer and nothing else."
  }
}

run "a_source_that_is_off_gets_no_role_and_no_api" {
  command = plan

  variables {
    sources                 = { cloud_quotas = false, monitoring = false, reservations = false }
    administration_projects = ["acme-admin"]
    log_views               = ["projects/acme-logs/locations/eu/buckets/audit/views/refusals"]
  }

  assert {
    condition = length(google_logging_log_view_iam_member.exporter) == 0 && toset(keys(google_project_iam_member.exporter)) == toset([
      "acme-etl roles/bigquery.metadataViewer", "acme-etl roles/bigquery.resourceViewer", "acme-ops roles/bigquery.jobUser",
    ])
    error_message = "Only the three required roles may be granted."
  }

  assert {
    condition = toset(keys(google_project_service.api)) == toset([
      "acme-etl bigquery.googleapis.com", "acme-ops bigquery.googleapis.com", "acme-ops iam.googleapis.com",
    ])
    error_message = "Only the required APIs may be enabled."
  }
}

run "logging_roles_go_to_projects_and_log_views_only" {
  command = plan

  variables {
    folders      = ["11"]
    organization = "99"
    sources      = { audit_log = true, audit_data_access = true }
    log_views    = ["projects/acme-logs/locations/eu/buckets/audit/views/refusals"]
  }

  assert {
    condition = [for key in keys(google_project_iam_member.exporter) : key if strcontains(key, "logging")] == [
      "acme-etl roles/logging.privateLogViewer", "acme-etl roles/logging.viewer",
    ]
    error_message = "A watched project needs both logging roles."
  }

  assert {
    condition     = !strcontains(join(" ", keys(google_folder_iam_member.exporter), keys(google_organization_iam_member.exporter)), "logging")
    error_message = "No logging role may be granted on a folder or an organization."
  }

  assert {
    condition = [for view in google_logging_log_view_iam_member.exporter : "${view.parent} ${view.location} ${view.bucket} ${view.name} ${view.role}"] == [
      "projects/acme-logs eu audit refusals roles/logging.viewAccessor",
    ]
    error_message = "The log view needs viewAccessor."
  }
}

run "apis_can_be_left_to_others" {
  command = plan

  variables {
    enable_apis = false
  }

  assert {
    condition     = length(google_project_service.api) == 0
    error_message = "No API may be enabled."
  }
}
