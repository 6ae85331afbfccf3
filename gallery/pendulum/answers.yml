project_name: pendulum-agent
framework: torch
api_stack: new
recurrent: lstm
action_space: box
