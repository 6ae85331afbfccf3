position: 10
title: Connect Four
need: Several players
shows: a PettingZoo game as it is; self-play; win rates
problem: |
  Two players drop discs into seven columns, and four in a row win. A full column is masked. The game
  is PettingZoo's, with no wrapper. One network plays both sides against itself, and is judged
  against random legal play, which it never meets in training.
picture: A game of random moves.
animation: The policy, in red, against random play.
packages: ["pettingzoo[classic]"]
variants:
  - label: self-play
figure: win_rate
sample: false
references: {always the most central column: 0.89}
code:
  - file: masked_rnn/games/table.py
    name: Table._serve
    why: Each player has a seat of its own. A reward from the other's move reaches it with its next turn.
reading: |
  Random play is a weak opponent: to take the most central free column already wins nine games of ten, and so does a barely trained policy.
  Self-play takes away most of the other losses. That says nothing about play against a person or a search; for a harder
  test, give `evaluate --against` a rule or another run. The board shows all, so the LSTM is there only as the default.
