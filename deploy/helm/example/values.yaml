image: registry.example.com/shop:1.0.0

truetail:
  image: registry.example.com/truetail:0.1.0
  upstream: 3000
  trustedProxies: [private]
  settings: |
    objective = "300ms"

    [[route]]
    name = "product"
    path = "/products/{id}"
