position: 4
title: Dispatching jobs from a table
need: Actions of several parts, or from a table
shows: a table of up to 30 jobs; picking a row; hidden wear; a start from a cloned rule
problem: |
  One machine works through a queue of jobs, each with a duration, a due date and a weight. An action picks
  a row of that table, or maintains the machine. Lateness costs, and is billed at every tenth step. Wear is
  hidden, slows the machine down, and shows only in a noisy reading. The rule to beat is apparent tardiness
  cost, with maintenance at every 20th step.
picture: A queue of eight slots. Slack is the time until a job is due, and stress the wear that it adds. The empty rows are masked, and the rule picks the green one.
variants:
  - label: LSTM
  - label: no memory
    settings: {model.core: none}
  - label: LSTM, cloned from the rule
    teacher: dispatch.py:greedy
    settings: {train.lr: 0.0003, train.steps: 200000}
sample: false
baseline: dispatch.py:greedy
references: {a tuned rule: -10.9}
lowest: -30
code:
  - file: masked_rnn/torch/autoregressive.py
    name: PickStage.forward
    why: A row's logit is the product of its features and a query from the core.
  - file: dispatch.py
    name: greedy
    why: The rule is both the baseline and the teacher.
reading: |
  From scratch, the policy draws level with the rule in 500,000 steps, and [passes it in a million](../../docs/tables.md#results).
  But tune your rule first: with maintenance at every 12th step it returns -10.9 over 1,000 episodes, which no policy here reaches.

  Memory gains nothing that three seeds can show. A clone starts near the rule. PPO then takes two seeds past it and one
  well below, so judge such a policy before you use it. The clone's steps and seconds leave out the cloning.

  The curves are of drawn actions, and the table of the likeliest ones. An instance fixes only the first queue, so
  pairing gains little.
