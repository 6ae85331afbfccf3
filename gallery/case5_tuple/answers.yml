project_name: echo-agent
framework: torch
api_stack: old
recurrent: attention
action_space: discrete
obs_key: real_obs
mask_key: action_mask
