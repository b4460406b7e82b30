apiVersion: 1
providers:
  - name: truetail
    type: file
    options: {path: /dashboards}
