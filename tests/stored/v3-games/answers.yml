project_name: my-agent
players: multi
