position: 11
title: The cores compared, on short and long memory
need: Memory alone
shows: every core by return and by time; a long memory
problem: |
  POPGym's `popgym-RepeatPreviousEasy-v0` deals a deck, one card a step. The agent sees a card's suit
  and must name the suit of the card three steps before it. It is a test of memory alone: there is
  no mask, and random play returns -0.5. `RepeatPreviousMedium` asks for a card about 30 steps back.
  Every project has all the cores, so comparing them takes one flag. FFM is Fast and Forgetful Memory.
picture: The suits that the agent sees, and the answers that pay.
packages: [popgym]
variants:
  - {label: LSTM, task: &easy RepeatPreviousEasy}
  - {label: GRU, task: *easy, settings: {model.core: gru}}
  - {label: attention, task: *easy, settings: {model.core: attention}}
  - {label: FFM, task: *easy, settings: {model.core: ffm, model.max_seq_len: 32}}
  - {label: none, task: *easy, settings: {model.core: none}}
  - label: LSTM, RepeatPreviousMedium
    task: &medium RepeatPreviousMedium
    settings: &long {env.id: popgym-RepeatPreviousMedium-v0, train.steps: 300000, model.max_seq_len: 64}
  - label: FFM, RepeatPreviousMedium
    task: *medium
    settings: {<<: *long, model.core: ffm}
episodes: 100
references: {best possible: 1}
by_time: true
code:
  - file: network/cores.py
    name: LSTMCore.forward
    why: Every core takes `x[B,T,F]` and one flat state, and gives both back.
  - file: network/cores.py
    name: AttentionCore.forward
    why: Attention keeps to the same contract. Its state is a window of each block's inputs.
reading: |
  All four cores solve the short task. FFM and attention need the fewest steps, and attention's steps cost the most.
  On the long task the LSTM stays near chance, while FFM learns it within 50,000 steps. Attention learns it too, given a
  window of 64.

  [Choose a core](../../docs/memory.md) has more tasks, with the default core: an LSTM beside FFM.
