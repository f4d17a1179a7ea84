classes: [word]
regions:
  # Every word that was read, with its text: weak labels for a word detector or a recogniser.
  - name: every-word
    label: word
    pattern: '\S+'
