# In your own chart, these go under the key truetail.

# Required: the image that you have pushed, with its tag.
image: ""
# Required: the application's port, or any address that the setting upstream takes.
upstream: ""
# Required: the ingress controller's addresses, which alone may name the client. ["private"] takes any address of a
# private network, and ["none"] is for clients that come directly.
trustedProxies: []

# Point the Service's targetPort here.
port: 9980
adminPort: 9925
# If this Secret exists, its key "token" opens endpoints and ids to `truetail report` across the cluster.
adminTokenSecret: truetail-admin
series: lean

# The text of truetail.toml, for objectives, limits and routes. The values above beat it.
settings: ""
# More variables for truetail. They beat all of the above.
env: {}
# For a unix socket, an OpenAPI document or a certificate.
volumeMounts: []

resources:
  # No CPU limit: throttling would add to every request in flight.
  requests: {cpu: 100m, memory: 32Mi}
  # truetail sheds requests before it reaches 80% of this.
  limits: {memory: 256Mi}

# With the application's own user, and shareProcessNamespace in the pod, truetail also sees the application's CPU.
runAsUser: 65532
