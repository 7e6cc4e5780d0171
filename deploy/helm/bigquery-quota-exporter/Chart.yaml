apiVersion: v2
name: bigquery-quota-exporter
description: Prometheus exporter that shows BigQuery quotas as usage against their limits
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [bigquery, prometheus, exporter, quota]
