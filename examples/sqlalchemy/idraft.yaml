sequences:
  - name: orders
  - name: receipts
    scramble-bits: 40
    format: "R-{n:base32:8}{check}"
