# flow.run is what commit 8b0d60a left after `kdqn workflow run flow.yaml --retries 0`, with
# names.txt and sorted.txt dated 1,700,000,000 s. Never write it again with newer code.
version: 1
tasks:
  sort:
    command: [sh, -c, "sort; touch -d @1700000000 sorted.txt"]
    stdin: names.txt
    stdout: sorted.txt
  copy:
    command: [cp, sorted.txt, ./copies/sorted.txt]
    inputs: [sorted.txt]
    outputs: [./copies/sorted.txt]
  greet:
    command: [echo, hello]
    after: [copy]
  check:
    command: [test, -e, ready]
    after: [copy]
