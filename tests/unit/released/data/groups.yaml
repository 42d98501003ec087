# For [scaling] groups_file. Both stacks can be made from etc/heat/group.yaml.
version: 1
groups:
  web:
    stack: web
    resource: replicas
    parameter: size
    min_size: 2
    max_size: 40
    boot_minutes: 3
    load:
      weights: {cpu: 0.7, bandwidth: 0.3}

  api:
    stack: api
    resource: replicas
    signals: {out: scale_out, in: scale_in}
    max_size: 12
    mode: shadow
    load:
      total_query: sum(rate(haproxy_backend_http_requests_total{proxy="api"}[2m]))
      full: 250  # requests a second that one member can serve
