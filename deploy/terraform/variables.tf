variable "billing_project" {
  description = "The project that holds the service account, and that runs and pays for the exporter's queries."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex(local.project_id_pattern, var.billing_project))
    error_message = "billing_project must be a project id, such as acme-ops."
  }
}

variable "projects" {
  description = "The ids of the projects that are watched one by one."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for id in var.projects : can(regex(local.project_id_pattern, id))])
    error_message = "Each of projects must be a project id, such as acme-etl."
  }

  validation {
    condition     = length(var.projects) > 0 || length(var.folders) > 0 || var.organization != null
    error_message = "Nothing is watched. Set projects, folders or organization."
  }
}

variable "folders" {
  description = "The numeric ids of the folders that are watched."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for id in var.folders : can(regex("^[0-9]+$", id))])
    error_message = "Each of folders must be a number, without \"folders/\". `gcloud projects get-ancestors PROJECT` prints it."
  }
}

variable "organization" {
  description = "The numeric id of the organization, if all of it is watched."
  type        = string
  default     = null

  validation {
    condition     = var.organization == null || can(regex("^[0-9]+$", var.organization))
    error_message = "organization must be a number, without \"organizations/\". `gcloud projects get-ancestors PROJECT` prints it."
  }
}

# This is a map because an object would drop a misspelt key in silence.
variable "sources" {
  description = "Switches for the optional sources, with the same names and defaults as in the exporter's configuration."
  type        = map(bool)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for name, on in var.sources : contains(keys(local.optional_sources), name) && on != null])
    error_message = "sources takes true or false for these keys only: ${join(", ", keys(local.optional_sources))}."
  }
}

variable "administration_projects" {
  description = "The ids of the projects that own the reservations on which watched jobs run."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for id in var.administration_projects : can(regex(local.project_id_pattern, id))])
    error_message = "Each of administration_projects must be a project id, such as acme-admin."
  }
}

variable "log_views" {
  description = "The log_view of each folder or organization target, through which its audit logs are read."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for view in var.log_views : can(regex(local.log_view_pattern, view))])
    error_message = "Each of log_views must have the form projects/PROJECT/locations/LOCATION/buckets/BUCKET/views/VIEW."
  }

  validation {
    condition     = length(var.log_views) > 0 || !local.reads_audit_logs || (length(var.folders) == 0 && var.organization == null)
    error_message = "The audit logs of a folder or an organization are read through a log view. Name it in log_views."
  }
}

variable "workload_identity" {
  description = "The GKE cluster's project, and the namespace and name of the Kubernetes ServiceAccount that may act as the exporter."
  type = object({
    project         = string
    namespace       = string
    service_account = string
  })
  default = null
}

variable "account_id" {
  description = "The name of the service account, which is the part of its address before the @."
  type        = string
  default     = "bigquery-quota-exporter"
  nullable    = false
}

variable "enable_apis" {
  description = "Whether to enable the APIs that the exporter calls. Switch it off if something else manages them."
  type        = bool
  default     = true
  nullable    = false
}
