version: v2
modules:
  - path: rpc/idraftv1
lint:
  use:
    - STANDARD
    - COMMENTS
breaking:
  use:
    - FILE
