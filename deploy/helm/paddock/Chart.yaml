apiVersion: v2
name: paddock
description: Paddock's daemon, which runs untrusted code in sandboxes that are pods
version: 0.1.0
# ValidatingAdmissionPolicy is stable from this version on.
kubeVersion: ">=1.30.0-0"
