"""From a YAML file or a dict to a checked study, with its targets and methods looked up."""
