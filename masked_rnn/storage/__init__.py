"""The run folder and its files. Nothing here uses pickle, and every save is atomic."""
