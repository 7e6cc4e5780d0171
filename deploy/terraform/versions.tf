terraform {
  # A validation that refers to another variable needs 1.9, in both Terraform and OpenTofu.
  required_version = ">= 1.9"

  required_providers {
    google = {
      source  = "hashicorp/google"
      version = ">= 6.0"
    }
  }
}
