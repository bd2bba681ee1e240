version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  # Merge and Finish take the same messages, and reply as ReduceStream does.
  except:
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
  # Another project fixes its names.
  ignore:
    - proto/inference
breaking:
  use:
    - FILE
