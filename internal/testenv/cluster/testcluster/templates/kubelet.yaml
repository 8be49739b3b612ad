apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
tlsCertFile: {{quote .Dir "/server.crt"}}
tlsPrivateKeyFile: {{quote .Dir "/server.key"}}
authentication:
  x509:
    clientCAFile: {{quote .Dir "/ca.crt"}}
clusterDomain: cluster.local
clusterDNS: [{{quote .DNSIP}}]

# Take the machine as it is, and write nothing to it.
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volumeplugins

# How full the machine is says nothing about the pods.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%"}

maxPods: 200
kubeAPIQPS: 500
kubeAPIBurst: 1000
registryPullQPS: 0
serializeImagePulls: false
