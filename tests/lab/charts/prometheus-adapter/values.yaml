prometheus:
  url: http://prometheus.default.svc
  port: 9090
  path: ""
rules:
  default: true
  custom: []
