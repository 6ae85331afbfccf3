project_name: minigrid-agent
framework: torch
api_stack: new
recurrent: lstm
branches: true
obs_key: image
branch_keys: [direction]
