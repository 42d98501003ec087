# The most frequent words of this project's licence. From the source folder:
#   mkdir -p out/words && cp LICENSE out/words
#   kdqn workflow run etc/kdqn/examples/words.yaml --directory out/words
version: 1
tasks:
  split:
    command: [split, -n, l/3, -d, LICENSE, part]
    inputs: [LICENSE]
    outputs: [part00, part01, part02]
  words0:
    command: &words [tr, -cs, A-Za-z, '\n']
    stdin: part00
    stdout: words0.txt
  words1: {command: *words, stdin: part01, stdout: words1.txt}
  words2: {command: *words, stdin: part02, stdout: words2.txt}
  sort:
    command: [sort, words0.txt, words1.txt, words2.txt]
    inputs: [words0.txt, words1.txt, words2.txt]
    stdout: sorted.txt
  count:
    command: [uniq, -c]
    stdin: sorted.txt
    stdout: counts.txt
  rank:
    command: [sort, -rn, counts.txt]
    inputs: [counts.txt]
    stdout: ranked.txt
