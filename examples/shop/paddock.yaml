version: 1

# Without a cluster, the shop is built and run in a sandbox.
allow: ["@go"]
setup: [go build ./...]    # once, to fill the cache
start: [go build -o bin/ ./...]

environment:
  chart: chart
  values_files: [web/values.yaml, api/values.yaml]
  values:
    image: "registry.example.com/shop:${commit}"
  run: bin/api & exec bin/web
  routes:
    - {service: web, port: 8080}
    - {service: api, port: 8081, path: /api}
  database:
    dump: db/seed.sql
    fixture: bin/api seed    # for a fork, which gets no dump
  ttl: 3d
  idle: 30m
