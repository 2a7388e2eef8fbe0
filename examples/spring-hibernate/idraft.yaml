sequences:
  - name: orders
    start: 7001
  - name: parcels
    prefix: P-
    width: 8
