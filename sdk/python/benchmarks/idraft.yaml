sequences:
  - name: orders
