project_name: minesweeper-agent
framework: torch
api_stack: new
recurrent: lstm
