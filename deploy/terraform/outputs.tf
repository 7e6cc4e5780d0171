output "service_account_email" {
  description = "The service account's address. The chart takes it as serviceAccount.googleServiceAccount."
  value       = google_service_account.exporter.email
}
