project_name: slots-agent
framework: tensorflow
recurrent: lstm
action_space: discrete
obs_key: observation
mask_key: mask
