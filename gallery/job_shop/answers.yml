project_name: shop-agent
framework: torch
api_stack: new
recurrent: hybrid
branches: false
obs_key: real_obs
