project_name: cores-agent
framework: torch
api_stack: new
recurrent: lstm
