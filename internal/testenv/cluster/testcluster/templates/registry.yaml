version: 0.1
log: {level: warn}
storage:
  filesystem: {rootdirectory: /var/lib/registry}
  delete: {enabled: true}
http:
  addr: {{quote .Registry}}
  secret: tests
  tls:
    certificate: {{quote .Dir "/server.crt"}}
    key: {{quote .Dir "/server.key"}}
validation: {disabled: true}
