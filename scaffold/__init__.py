"""The tools around the template: `python -m scaffold`. Only the command line is public."""
