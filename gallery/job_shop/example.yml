position: 7
title: A schedule for a job shop
need: The best plan for an instance
shows: "`solve --learn` on one instance; rules that read the env; the gap to a known answer"
problem: |
  Taillard's instance ta01 has 15 jobs, each of which visits 15 machines in an order of its own. The aim is the
  shortest makespan, the time at which the last job ends. In JSSEnv an action starts a job's next operation, or
  waits, and the return is higher the less the machines stand idle.
picture: Each row is a job, and each colour a machine. A bar's length is the time that the job needs there.
packages: [JSSEnv]
variants:
  - label: hybrid
sample: false
episodes: 2
solving:
  cost: makespan
  instances: instances.jsonl
  reference: The gap is to the proven optimum, 1231 (Taillard 1993).
  rules:
    shortest operation first: JSSEnv.dispatching:ShortestProcessingTime
    first in, first out: JSSEnv.dispatching:FirstInFirstOut
    most work remaining: JSSEnv.dispatching:MostWorkRemaining
    most operations remaining: JSSEnv.dispatching:MostOperationsRemaining
  searches:
    the likeliest actions: [--tries, "1"]
    256 tries: [--tries, "256"]
    20,000 tries with --learn: [--learn, --tries, "20000"]
  picture: The first seed's best schedule. Each row is a machine, and each colour a job.
code:
  - file: env.py
    name: JobShop.step
    why: "`solve` writes the last `info` whole, so the schedule goes there."
reading: |
  The likeliest actions are about as good as the best rule, and most of the gain comes from the search. Training and search take 8 to 10 CPU minutes, by the seed.
  A solver that is built for job shops comes closer to the optimum. This one knows only the env, so it also serves a shop with rules of its own.
