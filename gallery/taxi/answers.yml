project_name: taxi-agent
framework: torch
api_stack: new
recurrent: lstm
