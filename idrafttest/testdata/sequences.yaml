sequences:
  - name: orders
    mode: ordered
    start: 1000
