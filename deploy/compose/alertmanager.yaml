# Shows the demo's alerts on its own page and sends them nowhere. alerts/alertmanager.yaml is the example for real use.
route:
  receiver: nowhere
  group_by: [project, quota]

receivers:
  - name: nowhere
