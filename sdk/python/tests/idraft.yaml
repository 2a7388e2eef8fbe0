sequences:
  - name: orders
  - name: stepped
    start: 2
    increment: 3
  - name: small
    max: 10
  - name: highest
    start: 9223372036854775800
  - name: tickets
    prefix: T-
    width: 6
  - name: queue
    mode: ordered
  - name: receipts
    scramble-digits: 12
  - name: events
    snowflake: twitter
  - name: sharded-events
    snowflake: twitter
    shards: 4
  - name: payments
    shards: 16
  - name: random
    uuid: v4
  - name: sessions
    uuid: v7
  - name: coupons
    format: "C-{n:4}"
  - name: parcels
    reset: yearly
    format: "{yyyy}{n:6}"
  - name: tenants
    scoped: true
  - name: bills
    mode: gapless
  - name: invoices
    mode: gapless
    ledger: true
    scoped: true
    reset: yearly
    format: "INV-{scope}-{yyyy}-{n:6}"
  - name: "."
  - name: ".."
  - name: "shop/../orders/"
  - name: "a?b#c%2F&d=+"
  - name: "订单"
