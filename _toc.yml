format: jb-book
root: book/intro
parts:
  - caption: Guide
    chapters:
      - file: book/install
      - file: book/your-recordings
      - file: book/ratings
      - file: book/paper
      - file: book/sweeps
      - file: book/new-feature-set
      - file: book/new-system
      - file: book/limits
  - caption: Chapters
    numbered: 1
    chapters:
      - file: book/corpora
      - file: book/features
      - file: book/hmm-alignment
      - file: book/fuzzy-svm
      - file: book/fusion
      - file: book/semi-supervised
      - file: book/active-learning
      - file: book/late-integration
      - file: book/beyond
      - file: book/robustness
      - file: book/transfer
  - caption: Reference
    chapters:
      - file: book/results
      - file: book/ready
      - file: book/commands
      - file: book/manifest
      - file: book/annotations
      - file: book/phonetics
      - file: book/api
      - file: book/sources
      - file: book/bibliography
