# Values for the prometheus-adapter chart. They offer each pod's load to Kubernetes as truetail_load.
rules:
  custom:
    - seriesQuery: 'instance:truetail_load:ratio{namespace!="",pod!=""}'
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name: {matches: "^.*$", as: truetail_load}
      metricsQuery: max by (<<.GroupBy>>) (<<.Series>>{<<.LabelMatchers>>})
