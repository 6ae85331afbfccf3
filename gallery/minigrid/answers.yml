project_name: minigrid-agent
framework: torch
api_stack: new
recurrent: hybrid
branches: true
obs_key: image
branch_keys: [direction]
