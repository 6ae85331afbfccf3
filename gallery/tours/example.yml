position: 8
title: The shortest tour through 20 cities
need: The best plan for an instance
shows: "`train.tries`; rows set against the last pick; `solve` on 500 instances with known answers"
problem: |
  Each episode has 20 new cities. An action picks the next one, the mask forbids those that were visited, and each
  step costs its distance. One policy must serve every instance.
picture: A tour under way. The grey cities are legal.
variants:
  - label: 8 tries
sample: false
episodes: 500
lowest: -5
solving:
  cost: length
  instances: instances.jsonl
  reference: The gap is to each instance's proven optimum, which `rules.py` works out. Their mean is 3.841.
  rules:
    nearest neighbour: rules.py:nearest
    nearest neighbour with 2-opt: rules.py:TwoOpt
  searches:
    the likeliest actions: [--tries, "1"]
    64 tries: [--tries, "64"]
  picture: The first seed's best tour of the first instance.
code:
  - file: masked_rnn/rllib/new/tries.py
    name: against_each_other
    why: Eight copies play each instance in training.
  - file: rules.py
    name: nearest
    why: A rule with a parameter `env` reads the env itself.
reading: |
  With 64 tries the policy beats 2-opt, at about 50 times its CPU time, not counting the training. Its likeliest actions alone do not. A rule or an exact
  solver is the better tool for plain tours; the same commands serve a routing problem that has no good rule.

  The settings are tuned for a run of this length, partly by their results on these 500 instances. The returns in the second table are of other instances.
