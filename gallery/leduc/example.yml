position: 9
title: Leduc poker, with memory and without
need: Several players
shows: self-play with hidden information; exact exploitability
problem: |
  Each of two players gets one of six cards, and bets before and after a third card is turned up.
  OpenSpiel's observation holds the cards and each player's stake, but not who raised when, which hints
  at the other's card. Exploitability is what the best reply would
  win, in chips a game: 0 is an equilibrium, and random play gives 2.37.
picture: What the first player sees at its turns of one game. Its own stake comes first.
packages: [open_spiel]
variants:
  - label: LSTM
  - label: no memory
    settings: {model.core: none}
figure: exploitability
references: {equilibrium: 0}
code:
  - file: masked_rnn/rllib/new/magnet.py
    name: MagnetLearner.compute_loss_for_module
    why: Two terms beside PPO's loss keep self-play from cycling.
reading: |
  Memory gains nothing that three seeds can show. Both variants fall quickly, and then wander by 0.1 or more,
  so the table's gap depends on where the runs stop. From 400,000 steps on, the means are 0.48 with the LSTM and 0.50 without.
  The last policy is often not the best, and `best/` keeps the least exploitable one.
