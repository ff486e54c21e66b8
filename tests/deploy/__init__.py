"""What can be tested of deploy/ with no container engine and no kubelet.

- Image: the Dockerfile is linted. `make image` follows its steps in bubblewrap, with Debian's
  Python in place of the base image, and fuses from Kafka on a read-only root.
- Compose: `docker compose config` accepts it. Its scripts, settings and rules run as plain
  processes, with the rules' minutes as seconds.
- Chart: it is linted, and installed, upgraded and rolled back on kube-apiserver with etcd. The
  objects for the Prometheus Operator and KEDA go under stand-in definitions that take any `spec`.
- Alerts and dashboard: each alert has a promtool test, and each panel's queries run on
  Prometheus. No panel has been drawn.
"""
