project_name: picking-agent
framework: torch
api_stack: old
recurrent: lstm
action_space: multi_discrete
obs_key: observations
mask_key: action_mask
