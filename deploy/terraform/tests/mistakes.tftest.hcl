# Each run holds one mistake, which must be refused before anything is created.

mock_provider "google" {}

variables {
  billing_project = "acme-ops"
  projects        = ["acme-etl"]
}

run "watching_nothing" {
  command         = plan
  expect_failures = [var.projects]

  variables {
    projects = []
  }
}

run "a_project_name_in_place_of_its_id" {
  command         = plan
  expect_failures = [var.projects]

  variables {
    projects = ["Acme ETL"]
  }
}

run "a_folder_with_its_prefix" {
  command         = plan
  expect_failures = [var.folders]

  variables {
    folders = ["folders/11"]
  }
}

run "a_domain_in_place_of_the_organization_id" {
  command         = plan
  expect_failures = [var.organization]

  variables {
    organization = "example.com"
  }
}

run "a_misspelt_source" {
  command         = plan
  expect_failures = [var.sources]

  variables {
    sources = { audit_logs = true }
  }
}

run "a_bucket_in_place_of_a_log_view" {
  command         = plan
  expect_failures = [var.log_views]

  variables {
    log_views = ["projects/acme-logs/locations/eu/buckets/audit"]
  }
}

run "audit_logs_of_a_folder_without_a_log_view" {
  command         = plan
  expect_failures = [var.log_views]

  variables {
    folders = ["11"]
    sources = { audit_log = true }
  }
}
