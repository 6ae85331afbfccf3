project_name: tour-agent
framework: torch
api_stack: new
recurrent: none
branches: false
obs_key: cities
