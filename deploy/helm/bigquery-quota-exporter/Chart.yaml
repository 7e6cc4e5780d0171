apiVersion: v2
name: bigquery-quota-exporter
description: Prometheus exporter that shows BigQuery quotas as usage against their limits
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [bigquery, prometheus, exporter, quota]
