position: 2
title: Minesweeper
need: A mask and memory together
shows: a hidden board; against RLlib's masking example with an LSTM
problem: |
  POPGym's `popgym-MineSweeperEasy-v0` hides two mines in a 4 × 4 board, and hides the board too. The
  agent sees only the count of mines around the cell that it has just opened, so it must remember
  every cell and count. Each safe cell pays 1/14, a mine costs 0.57 and ends the game, and opening a
  cell twice costs 0.04 and wastes one of the 14 moves. The mask forbids that.
picture: What a player would see after five moves, and the single number that the agent gets.
packages: [popgym]
variants:
  - label: mask and memory
  - label: mask alone
    settings: {model.core: none, model.hidden: [128], model.prev_action: false, env.id: "last_move.py:make_env"}
  - label: memory alone
    settings: {env.mask: none}
  - label: RLlib's masking example
    script: stock.py
    settings: {env.id: "last_move.py:make_env"}
episodes: 3000
by_time: true
code:
  - file: env.py
    name: OneActionPerCell.step
    why: All that the env has to do is to offer the mask.
  - file: network/model.py
    name: Network.compute
    why: The previous action joins just before the core, and the mask comes after it.
reading: |
  Memory matters most here. The mask speeds learning up and rules out illegal moves. Without it the policy
  ends nearly as high, but reopens a cell about once in three games.

  RLlib's masking example ends at the same return. It needs fewer steps early on, and takes 2.6 times as long
  for the same steps. It has a dense layer of 64 before its LSTM, and no normalisation of rewards.

  The settings were chosen on the first variant and given to all four, so the others may do better with their
  own. Those without our core read the last cell from [`last_move.py`](last_move.py).
