sequences:
  - name: orders
  - name: parcels
    prefix: P-
    width: 8
