#!/bin/sh
# A provider that gives each environment a Kubernetes API server of its own, on loopback.
# It has no nodes or controllers: it holds CRDs and other objects, and runs no pods.
# It needs Linux, and etcd, kube-apiserver, kubectl, openssl and setsid on PATH.
#
#   providers:
#     apiserver: {command: [./apiserver.sh], projects: ["*"]}
set -eu
verb=$1 name=$2
# Away from the daemon's home there is no such directory, and a delete must not claim to have worked.
cd "${PADDOCK_PROVIDER_DIR:?the servers run beside the daemon, which will delete them}"
umask 077

# runs knows a server by its directory, as its process id may have gone to another program.
runs() { [ -s "$1.pid" ] && [ "/proc/$(cat "$1.pid")/cwd" -ef . ]; }

# start leaves a server running, with none of this script's files open.
start() {
	setsid "$@" </dev/null >"$1.log" 2>&1 &
	echo $! >"$1.pid"
}

create() {
	# Each gets an address of loopback to itself, so that no port need be found.
	address=$(od -An -N3 -tu1 /dev/urandom | { read -r a b c && echo "127.$((a % 254 + 1)).$b.$c"; })
	token=$(openssl rand -hex 24)
	echo "$token,admin,admin,system:masters" >tokens.csv
	openssl ecparam -name prime256v1 -genkey -noout -out server.key
	openssl req -x509 -key server.key -days 366 -subj "/CN=$name" -addext "subjectAltName=IP:$address" -out server.crt
	cat >kubeconfig <<-END
		{"apiVersion": "v1", "kind": "Config", "current-context": "$name",
		"contexts": [{"name": "$name", "context": {"cluster": "$name", "user": "admin"}}],
		"users": [{"name": "admin", "user": {"token": "$token"}}],
		"clusters": [{"name": "$name", "cluster": {"server": "https://$address:16443", "certificate-authority-data": "$(openssl base64 -A <server.crt)"}}]}
	END

	# etcd asks for no login, so it listens on sockets in this directory.
	start etcd --data-dir=etcd --name=only --listen-client-urls=unix://client:0 --advertise-client-urls=unix://client:0 \
		--listen-peer-urls=unix://peer:0 --initial-advertise-peer-urls=unix://peer:0 --initial-cluster=only=unix://peer:0 \
		--heartbeat-interval=20 --election-timeout=100
	until [ -S client:0 ]; do alive etcd; done
	start kube-apiserver --etcd-servers=unix://client:0 --bind-address="$address" --advertise-address="$address" --secure-port=16443 \
		--endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 --tls-cert-file=server.crt --tls-private-key-file=server.key \
		--token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer="https://$name.invalid" \
		--service-account-key-file=server.key --service-account-signing-key-file=server.key
	until kubectl --kubeconfig=kubeconfig --cache-dir=cache get --raw=/readyz >/dev/null 2>&1; do alive kube-apiserver; done
}

# alive waits a moment, and fails with a server's log if it has ended.
alive() {
	sleep 0.3
	runs "$1" || { tail -n 20 "$1.log" >&2 && exit 1; }
}

delete() {
	for server in kube-apiserver etcd; do
		while runs $server; do
			kill -KILL "$(cat $server.pid)" || true
			sleep 0.05
		done
	done
	rm -rf ./*
}

case $verb in
create | delete) "$verb" ;;
kubeconfig) cat kubeconfig ;;
*) echo "usage: $0 create|kubeconfig|delete NAME" >&2 && exit 2 ;;
esac
