project_name: sailing-agent
framework: torch
api_stack: old
recurrent: lstm
action_space: box
