project_name: my-agent
