apiVersion: v1
kind: Config
current-context: test
contexts:
  - name: test
    context: {cluster: test, user: test}
clusters:
  - name: test
    cluster:
      server: https://{{.NodeIP}}:6443
      certificate-authority-data: {{.CA}}
users:
  - name: test
    user:
      client-certificate-data: {{.Cert}}
      client-key-data: {{.Key}}
