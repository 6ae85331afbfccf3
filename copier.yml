_min_copier_version: "9.15"
_subdirectory: templates
_envops:
  undefined: jinja2.StrictUndefined
_exclude:
  - __pycache__
  - "*.pyc"
  - .DS_Store

_message_after_copy: |

  {{ project_name }} is ready. Next:

      cd "{{ _copier_conf.dst_path }}"
      python -m venv .venv && . .venv/bin/activate
      pip install -e ".[dev]"
      {{ package }} check
      {{ package }} train --out runs/first
      {{ package }} evaluate runs/first

  Then put your own env in src/{{ package }}/env.py, or name one with --env.
  Commit the project before you edit it: `copier update` merges with git.

_message_after_update: |

  Copier reports success even when it leaves a conflict, and it deletes a file that the template
  no longer has even if you edited it. Look, install the runtime, list such edits, and test:

      git status
      pip install -e ".[dev]"
      python -m scaffold edits
      pytest

  If this update took the trainer out of src/{{ package }}/, change these imports in your own code:

      the project's    names                                    now in
      network.spec     ArraySpec, NetworkSpec                   masked_rnn
      network.steps    Steps                                    masked_rnn
      errors           UserError, MaskError, ObservationError   masked_rnn
      rllib.cluster    start_private_ray                        masked_rnn
      settings         load_settings                            {{ package }}.config

project_name:
  type: str
  help: The project's name. "my-agent" gives the package and the command my_agent.
  default: "{{ _folder_name }}"
  validator: >-
    {% from "questions/checks.jinja" import check_data, check_name -%}
    {{ check_data(_copier_conf.data) }}{{ check_name(project_name) }}

framework:
  type: str
  help: The deep learning framework.
  choices:
    PyTorch (recommended): torch
    TensorFlow (runs on RLlib's old API stack only): tensorflow
  default: torch

api_stack:
  type: str
  help: RLlib's API stack. The network is the same on both.
  choices:
    New, RLModule (recommended, and the fastest): new
    Old, ModelV2: old
  default: "{{ 'new' if framework == 'torch' else 'old' }}"
  when: "{{ framework == 'torch' }}"

players:
  type: str
  help: How many players does the env have?
  choices:
    One (a Gymnasium env): single
    Several (PettingZoo, OpenSpiel or RLlib's MultiAgentEnv; new stack): multi
  default: single
  validator: >-
    {% if players == "multi" and (framework != "torch" or api_stack != "new") -%}
    players "multi" needs torch on RLlib's new API stack. Answer framework=torch and api_stack=new; a project moves there with `copier update --data framework=torch --data api_stack=new`.
    {%- endif %}

recurrent:
  type: str
  help: The core that remembers. All six are generated; model.core in config.toml picks one.
  choices:
    Hybrid (an LSTM beside FFM, for short and long memories; recommended for one player): hybrid
    LSTM (faster, for facts from the last ten steps; recommended for games, and for picking rows): lstm
    GRU (a smaller state): gru
    Attention (GTrXL, over a window of recent steps): attention
    FFM (a long memory, for facts from dozens of steps back): ffm
    None (no memory): none
  default: "{{ 'lstm' if players == 'multi' else 'hybrid' }}"

branches:
  type: bool
  help: Do observations have several parts, each with an encoder of its own?
  default: false

action_space:
  type: str
  help: The action space of the stub env. The network follows whichever env you train on.
  choices:
    Discrete (one choice per step): discrete
    MultiDiscrete (several choices per step): multi_discrete
    Box (continuous, so there is no mask): box
    Pick (one row of a table; new stack): pick
    Composite (a Dict whose second mask depends on the first choice; new stack): composite
  default: discrete
  validator: >-
    {% if action_space in ["pick", "composite"] and (framework != "torch" or api_stack != "new") -%}
    action_space "{{ action_space }}" needs torch on RLlib's new API stack. Answer framework=torch and api_stack=new; a project moves there with `copier update --data framework=torch --data api_stack=new`.
    {%- endif %}

mask_key:
  type: str
  help: The key of the action mask, in the observation or in info.
  default: action_mask
  when: "{{ action_space != 'box' }}"
  validator: >-
    {% from "questions/checks.jinja" import check_key -%}
    {{ check_key("mask_key", mask_key, {}) }}

obs_key:
  type: str
  help: The key of the observation itself, where the env gives a Dict.
  default: observations
  validator: >-
    {% from "questions/checks.jinja" import check_key -%}
    {{ check_key("obs_key", obs_key, {mask_key: "mask_key"}) }}

branch_keys:
  type: yaml
  help: The keys of the other parts, as a list such as [tasks, map].
  default: "[tasks]"
  when: "{{ branches }}"
  validator: >-
    {% from "questions/checks.jinja" import check_branch_keys -%}
    {{ check_branch_keys(branch_keys, {mask_key: "mask_key", obs_key: "obs_key"}) }}

algorithm:
  type: str
  help: The training algorithm. train.algorithm in config.toml changes it later.
  choices:
    PPO (recommended): ppo
    APPO (asynchronous PPO, for many workers): appo
    IMPALA (asynchronous, for many workers): impala
  default: ppo
  validator: >-
    {% if players == "multi" and algorithm != "ppo" -%}
    algorithm "{{ algorithm }}" takes one player. With players=multi, answer algorithm=ppo.
    {%- endif %}

# Worked out from the answers, and never asked.
package:
  type: str
  default: >-
    {% from "questions/checks.jinja" import package_of -%}
    {{ package_of(project_name) }}
  when: false
back_end:
  type: str
  default: "{{ framework if framework == 'tensorflow' else 'torch-' ~ api_stack }}"
  when: false
uses_games:
  type: bool
  default: "{{ players == 'multi' }}"
  when: false
